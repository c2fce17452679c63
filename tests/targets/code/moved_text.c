/* Moves its code onto anonymous memory at the same address, and then runs it. With an argument, it
 * does the work in a child, whose mappings the profiler reads only after the move. */
#include "tests/targets/code/work.h"

#include <link.h>

static int move_code(struct dl_phdr_info *program, size_t, void *)
{
    uintptr_t page_bytes = (uintptr_t)getpagesize();
    for (int i = 0; i < program->dlpi_phnum; i++) {
        const ElfW(Phdr) *segment = &program->dlpi_phdr[i];
        if (segment->p_type != PT_LOAD || !(segment->p_flags & PF_X))
            continue;
        uintptr_t address = program->dlpi_addr + segment->p_vaddr;
        char *start = (char *)(address - address % page_bytes);
        size_t size = segment->p_memsz + address % page_bytes;
        char *copy = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        memcpy(copy, start, size);
        CHECK(mprotect(copy, size, PROT_READ | PROT_WRITE | PROT_EXEC) == 0);
        CHECK(mremap(copy, size, size, MREMAP_MAYMOVE | MREMAP_FIXED, start) == start);
        /* perf_event reports mprotect, but not mremap. */
        CHECK(mprotect(start, size, PROT_READ | PROT_EXEC) == 0);
    }
    return 1;
}

int main(int argc, char **)
{
    dl_iterate_phdr(move_code, NULL);
    pid_t child = argc > 1 ? fork() : 0;
    if (child)
        expect_exit(child, 0);
    else
        run_work();
    return 0;
}
