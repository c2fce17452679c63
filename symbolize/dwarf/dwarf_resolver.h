/* Source lines and inline chains for the addresses of one module. */
#ifndef CSAMP_SYMBOLIZE_DWARF_DWARF_RESOLVER_H
#define CSAMP_SYMBOLIZE_DWARF_DWARF_RESOLVER_H

#include "symbolize/core/range_map.h"
#include "symbolize/locate/module_files.h"

/* Unknown members are nullptr or 0. The strings remain valid until the process exits. */
struct dwarf_frame {
    const char *name, *declared_in, *file;
    uint32_t line, discriminator;
    bool is_linkage_name;
};

struct dwarf_chain {
    uint64_t address;
    /* From the symbol table. DWARF may have no function for such code, so these limit the search
     * depth. */
    bool outside_functions, in_thunk;
    /* Output: */
    uint64_t function_start;
    struct dwarf_frame *frames; /* physical function first; the caller frees the array */
    size_t count;
};

/* Calls `concurrent_task` while the sections are decompressed; it must fill `code`, the module's
 * code ranges. Logs a warning and returns nullptr if the DWARF is unusable. */
struct dwarf_resolver *dwarf_resolver_open(const struct module_files *files, const range_map *code,
                                           void (*concurrent_task)(void *context), void *context);

uint64_t dwarf_resolver_get_size(const struct dwarf_resolver *resolver);

/* Fills `count` chains, reading only the units that contain their addresses. Logs one warning for
 * the first error in the module. */
void dwarf_resolver_resolve_chains(struct dwarf_resolver *resolver, struct dwarf_chain *chains,
                                   size_t count);

#endif
