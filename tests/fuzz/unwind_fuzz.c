/* Treats the input as an ELF or PE library, and starts walks at addresses throughout its code. The
 * stack is filled with addresses in that code and with pointers to higher stack slots. */
#include "sampler/unwind/core/cpu.h"
#include "sampler/unwind/unwind.h"
#include "tests/fuzz/fuzz.h"

#include <fcntl.h>

#define WALK_COUNT 24
#define MAX_FRAMES 16
#define STACK_ADDR 0x70000000

static struct code_region region;
static uint8_t stack[1024];

static const struct code_region *find_code(void *, uint64_t runtime_addr)
{

    return region.start <= runtime_addr && runtime_addr < region.end ? &region : nullptr;
}

static bool find_memory(void *, uint64_t runtime_addr, struct memory_window *window)
{

    *window = (struct memory_window){STACK_ADDR, sizeof stack, stack};
    return runtime_addr - STACK_ADDR < sizeof stack;
}

static void walk_from_sampled_addresses(enum cpu_kind kind, uint64_t start, uint64_t size)
{
    struct cpu_info cpu = get_cpu_info(kind);
    for (size_t offset = 0; offset < sizeof stack; offset += cpu.word_bytes) {
        uint64_t word = offset % 3 ? start + offset * 5 / 2 % size : STACK_ADDR + offset + 32;
        memcpy(stack + offset, &word, cpu.word_bytes);
    }
    struct unwinder *unwinder = unwinder_create();
    AUTO_ARRAY unwind_frames frames = {};
    for (unsigned i = 0; i < WALK_COUNT; i++) {
        /* Every third walk is of a blocked thread, which has only its stack pointer. */
        struct unwind_registers registers = {.cpu = kind,
                                             .known = i % 3 ? UINT32_MAX : get_register_bit(cpu.sp),
                                             .pc = start + size / 4 * i / WALK_COUNT * 4};
        for (unsigned reg = 0; reg < UNWIND_REGISTER_COUNT; reg++)
            registers.value[reg] = STACK_ADDR + (reg == cpu.sp ? 0 : 64);
        unwind_stack(unwinder, &registers,
                     &(struct unwind_target){
                         .find_code = find_code, .find_memory = find_memory, .context = nullptr},
                     MAX_FRAMES, &frames);
        REQUIRE(frames.count <= MAX_FRAMES);
        array_for_each(frame, &frames)
            REQUIRE(frame->region == &region);
    }
    unwinder_destroy(unwinder);
}

static bool find_text(const struct elf_file *file, GElf_Shdr *text)
{
    if (!file->pe)
        return elf_file_find_section(file, ".text", text);
    const struct pe_headers *headers = &file->pe->headers;
    *text = (GElf_Shdr){.sh_addr = headers->image_base + headers->code.rva,
                        .sh_size = headers->code.size};
    return true;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    CLEANUP(elf_file_deinit) struct elf_file file;
    struct error error;
    GElf_Shdr text;
    if (!elf_file_init(&file, open(write_memory_file(data, size), O_RDONLY), ELF_C_READ, "",
                       &error) ||
        !find_text(&file, &text) || !text.sh_size)
        return 0;
    region = (struct code_region){
        .start = 1, .end = file.pe ? UINT64_MAX : STACK_ADDR, .table = unwind_table_create(&file)};
    unsigned machine = file.header.e_machine;
    walk_from_sampled_addresses(machine == EM_AARCH64 ? CPU_ARM64
                                : machine == EM_386   ? CPU_I386
                                                      : CPU_X86_64,
                                text.sh_addr, text.sh_size);
    unwind_table_destroy(region.table);
    return 0;
}
