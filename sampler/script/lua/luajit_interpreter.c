#include "sampler/script/lua/luajit_interpreter.h"

#include "sampler/script/lua/identity.h"
#include "sampler/script/lua/runtimes.h"

constexpr uint64_t MAX_VM_BYTES = 1U << 17;
constexpr uint64_t MAX_FFI_CALL_BYTES = 256;
constexpr uint64_t LARGE_DATA_BYTES = 4U << 20;

/* The handler of BC_JLOOP. `ANY` matches each byte of a displacement from the dispatch table. */
constexpr int16_t ANY = -1;
/* clang-format off */
static const int16_t trace_entry_pattern[] = {
    0x49, 0x8b, 0x8e, ANY, ANY, ANY, ANY, /* mov rcx, [r14 + traces] */
    0x48, 0x8b, 0x04, 0xc1,               /* mov rax, [rcx + rax * 8] */
    0x48, 0x8b, 0x40, 0x58,               /* mov rax, [rax + code_addr] */
    0x48, 0x8b, 0x6c, 0x24, 0x10,         /* mov rbp, [rsp + thread_addr] */
    0x49, 0x89, 0x96, ANY, ANY, ANY, ANY, /* mov [r14 + jit_base], rdx */
    0x49, 0x89, 0xae, ANY, ANY, ANY, ANY, /* mov [r14 + buffer_thread], rbp */
    0x48, 0x83, 0xec, 0x10,               /* sub rsp, 16 */
};
/* clang-format on */
constexpr size_t TRACES_OPERAND_OFFSET = 3;
constexpr size_t JIT_BASE_OPERAND_OFFSET = 23;

static bool matches_trace_entry(const uint8_t *code)
{
    for (size_t i = 0; i < COUNT_OF(trace_entry_pattern); i++)
        if (trace_entry_pattern[i] != ANY && trace_entry_pattern[i] != code[i])
            return false;
    return true;
}

static uint64_t find_trace_entry(const struct elf_file *elf)
{
    struct section_scan scan;
    scan_init(&scan, elf, ".text");
    while (scan_read_chunk(&scan))
        for (size_t i = 0; i + COUNT_OF(trace_entry_pattern) <= scan.chunk_size; i++)
            if (matches_trace_entry(scan.chunk + i))
                return scan.chunk_vaddr + i;
    return 0;
}

static uint64_t read_operand(struct image *image, uint64_t elf_vaddr)
{
    struct byte_reader reader = image_read_uncached(image, elf_vaddr, 4);
    return (uint64_t)reader_read_int(&reader, 4);
}

/* Returns false if the code of the interpreter is not as expected. */
static bool read_offsets(struct luajit_interpreter *interpreter, const struct elf_file *elf)
{
    uint64_t entry_vaddr = find_trace_entry(elf);
    if (!entry_vaddr)
        return false;
    CLEANUP(image_deinit) struct image image;
    image_init(&image, elf);
    CLEANUP(fde_index_deinit) struct fde_index index;
    fde_index_init(&index, &image);
    struct vaddr_range vm = find_function_range(&index, entry_vaddr);
    struct byte_reader code = image_read(&image, vm.start, MIN(vm.end - vm.start, MAX_VM_BYTES));
    /* Each entry from C derives the dispatch table from the global state: add r14, imm32. */
    static const uint8_t add[] = {0x49, 0x81, 0xc6};
    const uint8_t *match = memmem(code.next, reader_get_remaining(&code), add, sizeof add);
    if (!match)
        return false;
    uint64_t dispatch = read_operand(&image, vm.start + (uint64_t)(match - code.next) + sizeof add);
    interpreter->base.inexact_cfi_vaddr = vm.start;
    interpreter->ffi_call_vaddr = vm.end;
    struct vaddr_range ffi_call = find_function_range(&index, vm.end);
    bool has_ffi_call = ffi_call.end && ffi_call.end - vm.end <= MAX_FFI_CALL_BYTES;
    interpreter->base.inexact_cfi_size = (has_ffi_call ? ffi_call.end : vm.end) - vm.start;
    interpreter->trace_entry_vaddr = entry_vaddr + COUNT_OF(trace_entry_pattern);
    interpreter->dispatch_offset = dispatch;
    interpreter->traces_offset =
        dispatch + read_operand(&image, entry_vaddr + TRACES_OPERAND_OFFSET);
    interpreter->jit_base_offset =
        dispatch + read_operand(&image, entry_vaddr + JIT_BASE_OPERAND_OFFSET);
    interpreter->current_thread_offset = interpreter->jit_base_offset - 8;
    return interpreter->jit_base_offset < interpreter->traces_offset &&
           interpreter->traces_offset < dispatch;
}

static bool has_luajit(const struct elf_file *elf)
{
    /* The interpreter and the compiler call the first three. So do LLVM and V8, whose data takes
     * too long to scan, so a large binary must also have the import of os.difftime. */
    static const char *const imports[] = {"sinh", "modf", "mprotect", "difftime"};
    GElf_Shdr data;
    return elf_file_find_section(elf, ".rodata", &data) &&
           scan_may_import(elf, imports, COUNT_OF(imports) - (data.sh_size < LARGE_DATA_BYTES)) &&
           scan_find_text(elf, ".rodata", "cannot load incompatible bytecode");
}

struct interpreter *luajit_detect(const struct elf_file *elf, const char *path)
{
    if (!has_luajit(elf))
        return nullptr;
    struct luajit_interpreter *interpreter = allocate(1, sizeof *interpreter);
    struct interpreter *base = &interpreter->base;
    *base = (struct interpreter){.runtime = &luajit_runtime, .name = "LuaJIT"};
    lua_classify_binary(base, elf, path);
    if (!base->unsupported_reason && !read_offsets(interpreter, elf))
        base->unsupported_reason =
            "the supported builds are those of LuaJIT 2.1 with GC64 and the JIT compiler";
    return base;
}
