/* Withdraws symbols that the hook exports. A preloaded library precedes every other in symbol
 * lookup, and the dynamic linker has no interface to make a definition conditional. */
#include "libcsamp/heap_hook/hook.h"

#include <dlfcn.h>
#include <link.h>
#include <sys/mman.h>
#include <sys/syscall.h>

#pragma weak dladdr1 /* musl lacks it */

/* NOLINTNEXTLINE(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp): the linker's name */
extern HIDDEN const ElfW(Ehdr) __ehdr_start;

/* Returns the segment with the ELF header, which linkers also give the dynamic symbols. */
static const ElfW(Phdr) * find_first_segment(void)
{
    const ElfW(Phdr) *segment = (const void *)((const char *)&__ehdr_start + __ehdr_start.e_phoff);
    while (segment->p_type != PT_LOAD)
        segment++;
    return segment;
}

void withdraw_exports(void *const *functions, size_t count)
{
    const ElfW(Phdr) *segment = find_first_segment();
    long start = (long)&__ehdr_start, size = (long)segment->p_memsz;
    long protection = PROT_READ | (segment->p_flags & PF_X ? PROT_EXEC : 0);
    if (!dladdr1 || segment->p_flags & PF_W ||
        call_kernel(SYS_mprotect, start, size, protection | PROT_WRITE, 0, 0, 0) != 0)
        return;
    for (size_t i = 0; i < count; i++) {
        Dl_info object;
        ElfW(Sym) *symbol = nullptr;
        /* The executable may define the function too. A lookup skips a symbol whose value is 0. */
        if (dladdr1(functions[i], &object, (void **)&symbol, RTLD_DL_SYMENT) &&
            (uintptr_t)symbol - (uintptr_t)start < segment->p_memsz)
            symbol->st_value = 0;
    }
    call_kernel(SYS_mprotect, start, size, protection, 0, 0, 0);
}
