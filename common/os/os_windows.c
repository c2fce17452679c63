#include "common/os/os.h"

#include "common/base/text.h"
#include "common/os/atomic_file.h"
#include "common/os/win32.h"

#include <fcntl.h>
#include <io.h>
#include <string.h>

uint64_t get_monotonic_ns(void)
{
    LARGE_INTEGER count, frequency;
    QueryPerformanceCounter(&count);
    QueryPerformanceFrequency(&frequency);
    return (uint64_t)((unsigned __int128)count.QuadPart * NS_PER_SECOND / frequency.QuadPart);
}

uint64_t get_unix_time_ns(void)
{
    FILETIME now;
    GetSystemTimePreciseAsFileTime(&now);
    return file_time_to_unix_ns(now);
}

uint32_t get_effective_uid(void)
{
    return 0;
}

bool is_stdin_ready(bool wait)
{
    HANDLE input = GetStdHandle(STD_INPUT_HANDLE);
    DWORD bytes;
    return wait || GetFileType(input) == FILE_TYPE_DISK ||
           (PeekNamedPipe(input, nullptr, 0, nullptr, &bytes, nullptr) && bytes);
}

static FILE *create_stream(HANDLE handle, const char *mode)
{
    int fd = _open_osfhandle((intptr_t)handle, _O_BINARY | _O_NOINHERIT);
    return fd < 0 ? nullptr : _fdopen(fd, mode);
}

FILE *open_regular_file(const char *path, struct error *error)
{
    HANDLE handle = open_handle(path, GENERIC_READ, OPEN_EXISTING);
    BY_HANDLE_FILE_INFORMATION information;
    if (!handle) {
        error_set(error, "cannot open %s: %s; check the path and its permissions", path,
                  get_last_error_text());
        return nullptr;
    }
    if (GetFileType(handle) != FILE_TYPE_DISK ||
        !GetFileInformationByHandle(handle, &information) ||
        information.dwFileAttributes & FILE_ATTRIBUTE_DIRECTORY) {
        error_set(error, "%s is not a regular file; specify a regular file", path);
        CloseHandle(handle);
        return nullptr;
    }
    FILE *file = create_stream(handle, "rb");
    if (!file)
        error_set(error, "cannot open %s: too many files are open; specify fewer files", path);
    return file;
}

/* Windows locks are mandatory and would block readers, so lock a byte beyond the end of any
 * profile. */
#define LOCK_REGION (&(OVERLAPPED){.OffsetHigh = 0x40000000})

static bool has_lock_conflict(FILE *file, DWORD kind)
{
    return !LockFileEx(get_stream_handle(file), kind | LOCKFILE_FAIL_IMMEDIATELY, 0, 1, 0,
                       LOCK_REGION) &&
           GetLastError() == ERROR_LOCK_VIOLATION;
}

bool file_mark_in_use(FILE *file)
{
    return !has_lock_conflict(file, LOCKFILE_EXCLUSIVE_LOCK);
}

void file_clear_in_use(FILE *file)
{
    UnlockFileEx(get_stream_handle(file), 0, 1, 0, LOCK_REGION);
}

bool file_is_in_use(FILE *file)
{
    if (has_lock_conflict(file, 0))
        return true;
    file_clear_in_use(file);
    return false;
}

bool file_is_at_path(FILE *file, const char *path)
{
    struct error ignored;
    AUTO_FCLOSE FILE *other = open_regular_file(path, &ignored);
    BY_HANDLE_FILE_INFORMATION opened, named;
    return other && GetFileInformationByHandle(get_stream_handle(file), &opened) &&
           GetFileInformationByHandle(get_stream_handle(other), &named) &&
           /* Wine reports no volume for a file that was renamed while it was open. */
           (!opened.dwVolumeSerialNumber ||
            opened.dwVolumeSerialNumber == named.dwVolumeSerialNumber) &&
           opened.nFileIndexHigh == named.nFileIndexHigh &&
           opened.nFileIndexLow == named.nFileIndexLow;
}

/* Windows does not remove a working directory, so a relative path stays valid. */
char *make_absolute_path(const char *path)
{
    return string_copy(path);
}

char *create_private_directory(const char *parent, struct error *error)
{
    wchar_t wide_parent[MAX_PATH + 1] = L"";
    GetTempPathW(MAX_PATH + 1, wide_parent);
    AUTO_FREE char *default_parent = convert_to_utf8(wide_parent);
    AUTO_FREE char *directory =
        string_format("%s%scsamp.%lx%04x", parent ? parent : default_parent, parent ? "/" : "",
                      GetCurrentProcessId(), (uint16_t)(get_monotonic_ns() >> 8));
    AUTO_FREE wchar_t *wide_directory = convert_to_utf16(directory);
    if (CreateDirectoryW(wide_directory, nullptr))
        return string_copy(directory);
    error_set(error, "cannot create %s: %s; set TMP to another directory", directory,
              get_last_error_text());
    return nullptr;
}

bool atomic_file_init(struct atomic_file *atomic, const char *path, struct error *error)
{
    *atomic = (struct atomic_file){.path = string_copy(path)};
    struct stat old;
    if (stat(path, &old) == 0 && !S_ISREG(old.st_mode))
        return fail(error, "%s is not a regular file; choose another path", path);
    AUTO_FREE char *temporary_path = string_format("%s.%lx%04x", path, GetCurrentProcessId(),
                                                   (uint16_t)(get_monotonic_ns() >> 8));
    HANDLE handle = open_handle(temporary_path, GENERIC_READ | GENERIC_WRITE, CREATE_NEW);
    if (!handle)
        return fail(error, "cannot write %s: %s; check the directory and its permissions", path,
                    get_last_error_text());
    atomic->temporary_path = string_copy(temporary_path);
    atomic->file = create_stream(handle, "wb");
    return atomic->file || atomic_file_set_error(atomic, error);
}

char *resolve_program_relative_path(const char *relative_path)
{
    AUTO_FREE char *program = get_program_path();
    return string_format("%.*s%s", (int)(path_get_basename(program) - program), program,
                         relative_path);
}

size_t file_read_at(FILE *file, uint64_t offset, void *bytes, size_t size)
{
    return _fseeki64(file, (int64_t)offset, SEEK_SET) == 0 ? fread(bytes, 1, size, file) : 0;
}
