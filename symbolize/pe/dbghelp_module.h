/* Names, lines and inline chains from DbgHelp, for one module. Not thread-safe. */
#ifndef CSAMP_SYMBOLIZE_PE_DBGHELP_MODULE_H
#define CSAMP_SYMBOLIZE_PE_DBGHELP_MODULE_H

#include "common/pe/pe_mapping.h"
#include "symbolize/core/symbol_resolver.h"

/* Returns nullptr if DbgHelp finds no debug information. It searches for a PDB at the path recorded
 * in `file`, next to `path`, in options->debug_dirs and in _NT_SYMBOL_PATH. The handle is never
 * closed, because Wine's SymCleanup frees an invalid pointer if a PDB was missing. */
struct dbghelp_module *dbghelp_open_module(const char *path, const struct pe_file *file,
                                           const struct symbolize_options *options);

/* Appends the rows for the link-time `address`. `known` is the physical function according to the
 * PE file's own tables; DbgHelp supplies its name if it has none. */
void dbghelp_resolve_address(struct dbghelp_module *dbghelp, uint64_t address,
                             struct symbol_result known, struct symbol_results *results);

#endif
