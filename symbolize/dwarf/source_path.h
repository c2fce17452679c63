#ifndef CSAMP_SYMBOLIZE_DWARF_SOURCE_PATH_H
#define CSAMP_SYMBOLIZE_DWARF_SOURCE_PATH_H

/* Returns `path` without redundant components, so that all units use the same path for a file.
 * `compile_directory` may be nullptr. The caller frees the result. */
char *normalize_source_path(const char *path, const char *compile_directory);

#endif
