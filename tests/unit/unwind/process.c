#include "tests/unit/unwind/process.h"

#include "sampler/unwind/core/cpu.h"

#include <fcntl.h>
#include <inttypes.h>
#include <sys/mman.h>
#include <sys/ptrace.h>
#include <sys/uio.h>
#include <sys/user.h>
#include <unistd.h>

static const struct code_region *find_code(void *context, uint64_t runtime_addr)
{
    struct process *process = context;
    array_for_each(region, &process->regions)
        if (region->start <= runtime_addr && runtime_addr < region->end)
            return region;
    return nullptr;
}

static bool find_memory(void *context, uint64_t runtime_addr, struct memory_window *window)
{
    struct process *process = context;
    uint64_t page = runtime_addr & -sizeof process->page;
    uint64_t start = MAX(page, process->lowest_readable);
    uint64_t last = MIN(page + sizeof process->page - 1, process->highest_readable);
    if (runtime_addr < start || runtime_addr > last)
        return false;
    *window = (struct memory_window){start, last - start + 1, process->page};
    process->pages_copied++;
    return pread(process->memory_fd, process->page, window->size, (off_t)start) ==
           (ssize_t)window->size;
}

static int open_mapping(struct process *process, const struct code_region *region, const char *path)
{
    if (strcmp(path, "[vdso]") != 0)
        return open(path, O_RDONLY);
    int fd = memfd_create("vdso", 0);
    struct memory_window window;
    for (uint64_t next = region->start; next < region->end; next += window.size)
        if (!find_memory(process, next, &window) || write(fd, window.bytes, window.size) < 0)
            abort();
    return fd;
}

static void add_region(struct process *process, struct code_region region, uint64_t file_offset,
                       const char *path)
{
    struct elf_file *file = allocate(1, sizeof *file);
    struct error error;
    array_push(&process->files, file);
    int fd = open_mapping(process, &region, path);
    if (fd >= 0 && elf_file_init(file, fd, ELF_C_READ, path, &error)) {
        region.table = unwind_table_create(file);
        array_for_each(segment, &file->segments)
            if (segment->p_type == PT_LOAD && segment->p_flags & PF_X)
                region.bias = region.start - file_offset + segment->p_offset - segment->p_vaddr;
    }
    array_push(&process->regions, region);
}

struct process *process_create(pid_t pid)
{
    struct process *process = allocate(1, sizeof *process);
    process->target = (struct unwind_target){
        .find_code = find_code, .find_memory = find_memory, .context = process};
    process->unwinder = unwinder_create();
    process->highest_readable = UINT64_MAX;
    AUTO_FREE char *memory_path = string_format("/proc/%d/mem", pid);
    AUTO_FREE char *maps_path = string_format("/proc/%d/maps", pid);
    process->memory_fd = open(memory_path, O_RDONLY);
    AUTO_FCLOSE FILE *maps = fopen(maps_path, "r");
    if (!maps)
        abort();
    for (char line[4400]; fgets(line, sizeof line, maps);) {
        struct code_region region = {};
        uint64_t file_offset;
        char access[5], path[4097] = "";
        /* NOLINTNEXTLINE(bugprone-unchecked-string-to-number-conversion): the kernel wrote it */
        if (sscanf(line, "%" SCNx64 "-%" SCNx64 " %4s %" SCNx64 " %*s %*s %4096[^\n]",
                   &region.start, &region.end, access, &file_offset, path) >= 4 &&
            access[2] == 'x')
            add_region(process, region, file_offset, path);
    }
    return process;
}

void process_destroy(struct process *process)
{
    array_for_each(region, &process->regions)
        unwind_table_destroy(region->table);
    array_for_each(file, &process->files) {
        elf_file_deinit(*file);
        free(*file);
    }
    unwinder_destroy(process->unwinder);
    array_deinit(&process->regions);
    array_deinit(&process->files);
    array_deinit(&process->frames);
    close(process->memory_fd);
    free(process);
}

enum unwind_result process_unwind_stack(struct process *process,
                                        const struct unwind_registers *registers)
{
    return unwind_stack(process->unwinder, registers, &process->target, 65536, &process->frames);
}

struct unwind_registers make_blocked_registers(const struct unwind_registers *registers)
{
    unsigned sp = get_cpu_info(registers->cpu).sp;
    struct unwind_registers blocked = *registers;
    memset(blocked.value, 0x55, sizeof blocked.value);
    blocked.value[sp] = registers->value[sp];
    blocked.known = get_register_bit(sp);
    return blocked;
}

static void read_register_set(pid_t pid, struct iovec *set)
{
    if (ptrace(PTRACE_GETREGSET, pid, NT_PRSTATUS, set) != 0)
        abort();
}

#ifdef __aarch64__

/* x0 to x30, then SP and PC. */
static struct unwind_registers convert_registers(const unsigned long long *words)
{
    struct unwind_registers registers = {
        .cpu = CPU_ARM64, .known = UINT32_MAX, .pc = words[32], .signature_mask = ~0UL << 48};
    memcpy(registers.value, words, sizeof registers.value);
    return registers;
}

struct unwind_registers get_context_registers(const ucontext_t *context)
{
    unsigned long long words[33];
    memcpy(words, (const char *)context + offsetof(ucontext_t, uc_mcontext.regs), sizeof words);
    return convert_registers(words);
}

struct unwind_registers read_tracee_registers(pid_t pid)
{
    unsigned long long words[34];
    read_register_set(pid, &(struct iovec){words, sizeof words});
    return convert_registers(words);
}

#else

struct unwind_registers get_context_registers(const ucontext_t *context)
{
    static const int order[] = {REG_RAX, REG_RDX, REG_RCX, REG_RBX, REG_RSI, REG_RDI,
                                REG_RBP, REG_RSP, REG_R8,  REG_R9,  REG_R10, REG_R11,
                                REG_R12, REG_R13, REG_R14, REG_R15};
    const greg_t *saved = context->uc_mcontext.gregs;
    struct unwind_registers registers = {.cpu = CPU_X86_64, .known = 0xffff, .pc = saved[REG_RIP]};
    for (size_t i = 0; i < COUNT_OF(order); i++)
        registers.value[i] = saved[order[i]];
    return registers;
}

struct unwind_registers read_tracee_registers(pid_t pid)
{
    struct user_regs_struct r;
    struct iovec set = {&r, sizeof r};
    read_register_set(pid, &set);
    if (set.iov_len == sizeof r)
        return (struct unwind_registers){CPU_X86_64, 0xffff, r.rip,
                                         .value = {r.rax, r.rdx, r.rcx, r.rbx, r.rsi, r.rdi, r.rbp,
                                                   r.rsp, r.r8, r.r9, r.r10, r.r11, r.r12, r.r13,
                                                   r.r14, r.r15}};
    enum { EBX, ECX, EDX, ESI, EDI, EBP, EAX, EIP = 12, ESP = 15 };
    uint32_t w[ESP + 1];
    memcpy(w, &r, sizeof w);
    return (struct unwind_registers){
        CPU_I386, 0xff, w[EIP],
        .value = {w[EAX], w[ECX], w[EDX], w[EBX], w[ESP], w[EBP], w[ESI], w[EDI]}};
}

#endif
