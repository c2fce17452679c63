/* Opens a PE file on Windows. */
#ifndef CSAMP_COMMON_PE_PE_MAPPING_H
#define CSAMP_COMMON_PE_PE_MAPPING_H

#include "common/os/win32.h"
#include "common/pe/pe_file.h"

/* Maps `path`, which blocks writes to it until pe_file_unmap. Call pe_file_unmap after a failure
 * too. */
[[nodiscard]] bool pe_file_map(struct pe_file *file, const char *path, struct error *error);
void pe_file_unmap(struct pe_file *file);

#endif
