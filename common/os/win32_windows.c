#include "common/os/win32.h"

#include "common/base/text.h"

#include <io.h>
#include <string.h>

constexpr uint64_t SECONDS_FROM_1601_TO_1970 = 11644473600;

wchar_t *convert_to_utf16(const char *text)
{
    DWORD code = GetLastError();
    size_t units = strlen(text) + 1;
    wchar_t *wide = allocate(units, sizeof *wide);
    MultiByteToWideChar(CP_UTF8, 0, text, -1, wide, (int)units);
    SetLastError(code);
    return wide;
}

char *convert_to_utf8(const wchar_t *text)
{
    DWORD code = GetLastError();
    size_t bytes = 3 * wcslen(text) + 1;
    char *utf8 = allocate(bytes, 1);
    WideCharToMultiByte(CP_UTF8, 0, text, -1, utf8, (int)bytes, nullptr, nullptr);
    SetLastError(code);
    return utf8;
}

const char *get_last_error_text(void)
{
    static char text[1024];
    wchar_t wide[256];
    DWORD code = GetLastError();
    DWORD length = FormatMessageW(FORMAT_MESSAGE_FROM_SYSTEM | FORMAT_MESSAGE_IGNORE_INSERTS,
                                  nullptr, code, 0, wide, COUNT_OF(wide), nullptr);
    while (length && wcschr(L". \r\n", wide[length - 1]))
        length--;
    wide[length] = L'\0';
    AUTO_FREE char *message = length ? convert_to_utf8(wide) : string_format("error %lu", code);
    snprintf(text, sizeof text, "%s", message);
    SetLastError(code);
    return text;
}

HANDLE open_handle(const char *path, DWORD access, DWORD disposition)
{
    AUTO_FREE wchar_t *wide_path = convert_to_utf16(path);
    /* FILE_FLAG_BACKUP_SEMANTICS allows directories. The SECURITY flags prevent a named pipe server
     * from impersonating this user. */
    DWORD flags = (disposition == OPEN_EXISTING ? FILE_FLAG_BACKUP_SEMANTICS : 0) |
                  SECURITY_SQOS_PRESENT | SECURITY_ANONYMOUS;
    HANDLE file =
        CreateFileW(wide_path, access, FILE_SHARE_READ | FILE_SHARE_WRITE | FILE_SHARE_DELETE,
                    nullptr, disposition, flags, nullptr);
    return file == INVALID_HANDLE_VALUE ? nullptr : file; // NOLINT(*-int-to-ptr)
}

HANDLE get_stream_handle(FILE *file)
{
    return (HANDLE)_get_osfhandle(_fileno(file)); // NOLINT(*-int-to-ptr)
}

bool path_is_local(const char *path)
{
    const char *rest = text_starts_with(path, "\\\\?\\") ? path + 4 : path;
    if (rest[0] && rest[1] == ':')
        return true;
    return rest == path && !(strspn(path, "/\\") && strspn(path + 1, "/\\?"));
}

char *get_program_path(void)
{
    AUTO_FREE wchar_t *path = allocate(MAX_PATH_UNITS, sizeof *path);
    GetModuleFileNameW(nullptr, path, MAX_PATH_UNITS);
    return convert_to_utf8(path);
}

uint64_t file_time_to_unix_ns(FILETIME time)
{
    return file_time_to_ns(time) - SECONDS_FROM_1601_TO_1970 * 1000000000;
}
