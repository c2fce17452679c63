/* Resolves the addresses of one ELF module from its symbol tables and debug files. */
#ifndef CSAMP_SYMBOLIZE_ELF_ELF_RESOLVER_H
#define CSAMP_SYMBOLIZE_ELF_ELF_RESOLVER_H

#include "symbolize/core/symbol_resolver.h"

/* For worker processes only: the files stay open until the process exits. */
[[nodiscard]] struct elf_resolver *elf_resolver_open(const struct module_query *query,
                                                     bool with_dwarf, struct error *error);

uint64_t elf_resolver_get_dwarf_size(const struct elf_resolver *resolver);

void elf_resolver_resolve_addresses(struct elf_resolver *resolver, const address_array *addresses,
                                    struct symbol_results *results);

/* These serve REQUEST_TARGETS and REQUEST_CODE. */
void elf_resolver_resolve_targets(struct elf_resolver *resolver, const address_array *addresses,
                                  struct symbol_results *results);
void elf_resolver_read_code(struct elf_resolver *resolver, const address_array *addresses,
                            struct symbol_results *results);

#endif
