/* Operating-system functions that csamp-report needs in addition to common/os/os.h. */
#ifndef CSAMP_REPORT_SYSTEM_SYSTEM_H
#define CSAMP_REPORT_SYSTEM_SYSTEM_H

#include <stdint.h>
#include <stdio.h>

/* Sets standard output to binary mode, and makes a closed pipe terminate the process without a
 * message. */
void prepare_standard_output(void);

/* Disables stdio locking on `file`. Otherwise each write takes a lock once the profile reader has
 * started a thread. */
void disable_stream_locking(FILE *file);

/* Raises the limit on open files. Every profile stays open, and a day of rotated profiles exceeds
 * the default limit. */
void raise_open_file_limit(void);

/* Requests transparent huge pages for large heap blocks. Page faults and TLB misses otherwise take
 * up to half of the time for a large profile. It does nothing on Windows. */
void enable_huge_pages(void);

/* Removes `path` if a signal terminates the process. */
void remove_file_on_signal(const char *path);

/* Returns the terminal width of `file`, or 0 if it is not a terminal. */
unsigned get_terminal_width(FILE *file);

/* Returns the display width of the printable `code_point`: 0, 1 or 2. */
unsigned get_character_width(uint32_t code_point);

/* Returns true if `path` is a device or a pipe, which is written directly and never replaced. */
bool path_is_stream(const char *path);

/* Opens a source file that a profile refers to, and sets `*changed_unix_ns` to its modification
 * time. Returns nullptr on failure. For root, `path` must be readable by `owner_uid`, the user who
 * supplied it. */
[[nodiscard]] FILE *open_source_file(const char *path, uint32_t owner_uid,
                                     uint64_t *changed_unix_ns);

/* Opens the source file at the absolute `path` of the build `build_id`, from the servers in
 * DEBUGINFOD_URLS. Returns nullptr on failure, and on Windows, which has no client. */
[[nodiscard]] FILE *download_source_file(const char *build_id, const char *path);

bool is_same_file(const char *path, const char *other_path);

#endif
