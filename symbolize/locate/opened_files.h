/* The descriptors inherited from the recorder. */
#ifndef CSAMP_SYMBOLIZE_LOCATE_OPENED_FILES_H
#define CSAMP_SYMBOLIZE_LOCATE_OPENED_FILES_H

#include "symbolize/core/symbol_resolver.h"

/* Returns a duplicate descriptor of the next regular file that the recorder opened for query->path,
 * or -1. `*position` is the iterator, initially 0. */
int dup_next_opened_file(const struct module_query *query, size_t *position);

/* Reads the file's build identity once, so that each of many modules with one path, such as that of
 * a memfd, need not parse the files of all others. The caller frees opened->build_id. */
void opened_file_read_identity(struct opened_file *opened);

#endif
