/* Disassembles and symbolizes the functions of one module. */
#ifndef CSAMP_REPORT_DISASSEMBLY_MODULE_READER_H
#define CSAMP_REPORT_DISASSEMBLY_MODULE_READER_H

#include "report/disassembly/annotation.h"
#include "symbolize/core/symbol_resolver.h"

/* `model` and `names` must outlive the reader. */
[[nodiscard]] struct module_reader *module_reader_create(const struct model *model,
                                                         module_id module,
                                                         const struct symbolize_options *names,
                                                         struct error *error);
void module_reader_destroy(struct module_reader *reader);

/* Appends to `annotation` the ranges that contain `addresses`, which must be sorted, with their
 * instructions, frames and lines. Appends no range on failure. */
[[nodiscard]] bool module_reader_disassemble(struct module_reader *reader,
                                             const address_array *addresses,
                                             struct annotation *annotation, struct error *error);

#endif
