/* Win32 helpers. Strings are UTF-8, and are converted to UTF-16 for each system call. */
#ifndef CSAMP_COMMON_OS_WIN32_H
#define CSAMP_COMMON_OS_WIN32_H

#include "common/base/memory.h"

#include <stdint.h>
#include <windows.h>

constexpr DWORD MAX_PATH_UNITS = 32768;

/* Convert between UTF-8 and UTF-16, preserving GetLastError. The caller frees the result. */
wchar_t *convert_to_utf16(const char *text);
char *convert_to_utf8(const wchar_t *text);

/* Returns the message for GetLastError, in a static buffer. */
const char *get_last_error_text(void);

/* Returns nullptr on failure. Other processes may still write, move or delete the file. */
HANDLE open_handle(const char *path, DWORD access, DWORD disposition);

HANDLE get_stream_handle(FILE *file);

/* Returns false for a device or UNC path. Opening a network share authenticates to its server,
 * which a path from a profile must not trigger. */
bool path_is_local(const char *path);

/* Returns the path of the running executable. The caller frees it. */
char *get_program_path(void);

static inline uint64_t file_time_to_ns(FILETIME time)
{
    return ((uint64_t)time.dwHighDateTime << 32 | time.dwLowDateTime) * 100;
}

uint64_t file_time_to_unix_ns(FILETIME time);

/* Resolves a function that the import libraries of mingw-w64 lack. `library` must already be
 * loaded. */
#define SYSTEM_FUNCTION(type, library, name)                                                       \
    ((type *)(void (*)(void))GetProcAddress(GetModuleHandleW(library), name))

#define AUTO_CLOSE CLEANUP(close_handle_indirect)

static inline void close_handle_indirect(HANDLE *handle)
{
    if (*handle)
        CloseHandle(*handle);
    *handle = nullptr;
}

#endif
