#ifndef CSAMP_SYMBOLIZE_LOCATE_DEBUGINFOD_H
#define CSAMP_SYMBOLIZE_LOCATE_DEBUGINFOD_H

/* Shares the download failure state with processes forked later, so that an unreachable server
 * causes one timeout and one warning. */
void debuginfod_prepare_to_fork(void);

/* Fetches the debug file for `build_id` from the servers in DEBUGINFOD_URLS or their local cache.
 * Returns a descriptor and sets `*path`, which the caller frees, or returns -1. `label` identifies
 * the file in messages. */
int debuginfod_fetch_file(const char *build_id, const char *label, bool quiet, char **path);

/* Like debuginfod_fetch_file, for the source file at the absolute `source_path` in that build. */
int debuginfod_fetch_source(const char *build_id, const char *source_path);

#endif
