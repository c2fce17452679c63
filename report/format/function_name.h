/* Shortens the name of a function in any language. */
#ifndef CSAMP_REPORT_FORMAT_FUNCTION_NAME_H
#define CSAMP_REPORT_FORMAT_FUNCTION_NAME_H

#include <stddef.h>

/* Removes directories, template arguments, parameters, outer scopes and the file name, in that
 * order, until `name` fits in `columns`. The unqualified name is truncated last. Returns escaped
 * text, which the caller frees. */
char *truncate_function_name(const char *name, size_t columns);

/* Returns the smallest width at which truncate_function_name keeps the unqualified name. */
size_t get_unqualified_width(const char *name);

#endif
