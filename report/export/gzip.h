/* A gzip stream that worker threads compress while the caller produces more input. */
#ifndef CSAMP_REPORT_EXPORT_GZIP_H
#define CSAMP_REPORT_EXPORT_GZIP_H

#include "common/base/array.h"

/* The caller must not use `file` until gzip_finish_stream returns. */
[[nodiscard]] struct gzip *gzip_create(FILE *file);

/* If `bytes` holds at least one full batch, submits it for compression and empties it. */
void gzip_write_if_full(struct gzip *gzip, byte_array *bytes);

/* Compresses the remaining `bytes`, writes the trailer and frees `gzip`. */
void gzip_finish_stream(struct gzip *gzip, byte_array *bytes);

#endif
