#include "common/os/win32.h"

#include <errno.h>

static int set_errno_from_last_error(void)
{
    DWORD code = GetLastError();
    errno = code == ERROR_FILE_NOT_FOUND || code == ERROR_PATH_NOT_FOUND ? ENOENT : EACCES;
    return -1;
}

FILE *utf8_fopen(const char *path, const char *mode)
{
    AUTO_FREE wchar_t *wide_path = convert_to_utf16(path), *wide_mode = convert_to_utf16(mode);
    return _wfopen(wide_path, wide_mode);
}

int utf8_stat(const char *path, struct stat *status)
{
    AUTO_CLOSE HANDLE file = open_handle(path, FILE_READ_ATTRIBUTES, OPEN_EXISTING);
    BY_HANDLE_FILE_INFORMATION information;
    if (!file)
        return set_errno_from_last_error();
    *status = (struct stat){.st_mode = S_IFCHR};
    if (GetFileType(file) == FILE_TYPE_DISK && GetFileInformationByHandle(file, &information)) {
        status->st_mode =
            information.dwFileAttributes & FILE_ATTRIBUTE_DIRECTORY ? S_IFDIR : S_IFREG;
        status->st_size = (int64_t)information.nFileSizeHigh << 32 | information.nFileSizeLow;
    }
    return 0;
}

int utf8_rename(const char *from, const char *to)
{
    AUTO_FREE wchar_t *wide_from = convert_to_utf16(from), *relative_to = convert_to_utf16(to);
    /* Wine replaces a file only if its path is absolute. */
    AUTO_FREE wchar_t *wide_to = _wfullpath(nullptr, relative_to, 0);
    /* Only ReplaceFileW can replace an open file, and only MoveFileExW can move one. */
    bool moved = wide_to && (MoveFileExW(wide_from, wide_to, MOVEFILE_REPLACE_EXISTING) ||
                             ReplaceFileW(wide_to, wide_from, nullptr, 0, nullptr, nullptr));
    return moved ? 0 : set_errno_from_last_error();
}

int utf8_remove(const char *path)
{
    AUTO_FREE wchar_t *wide_path = convert_to_utf16(path);
    return _wremove(wide_path);
}
