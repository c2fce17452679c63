#include "report/system/system.h"

#include "common/base/text.h"
#include "common/os/os.h"
#include "common/os/win32.h"

#include <fcntl.h>
#include <io.h>
#include <string.h>

/* The maximum that msvcrt allows. */
static constexpr int MAX_OPEN_STREAMS = 2048;

static UINT old_code_page;
static DWORD old_console_mode;
static char *temporary_path;

static void restore_console(void)
{
    if (!old_code_page)
        return;
    SetConsoleOutputCP(old_code_page);
    SetConsoleMode(GetStdHandle(STD_OUTPUT_HANDLE), old_console_mode);
}

static void flush_and_restore_console(void)
{
    fflush(stdout);
    restore_console();
}

static BOOL WINAPI handle_console_event([[maybe_unused]] DWORD event)
{
    restore_console();
    if (temporary_path)
        remove(temporary_path);
    return FALSE;
}

void prepare_standard_output(void)
{
    HANDLE console = GetStdHandle(STD_OUTPUT_HANDLE);
    _setmode(_fileno(stdout), _O_BINARY);
    if (old_code_page || !GetConsoleMode(console, &old_console_mode))
        return;
    /* Without a buffer, a multibyte character would reach the console one byte at a time. */
    setvbuf(stdout, nullptr, _IOFBF, 1 << 16);
    old_code_page = GetConsoleOutputCP();
    SetConsoleOutputCP(CP_UTF8);
    SetConsoleMode(console, old_console_mode | ENABLE_VIRTUAL_TERMINAL_PROCESSING);
    atexit(flush_and_restore_console);
    SetConsoleCtrlHandler(handle_console_event, TRUE);
}

void disable_stream_locking([[maybe_unused]] FILE *file)
{
}

void raise_open_file_limit(void)
{
    _setmaxstdio(MAX_OPEN_STREAMS);
}

void enable_huge_pages(void)
{
}

void remove_file_on_signal(const char *path)
{
    temporary_path = string_copy(path);
    SetConsoleCtrlHandler(handle_console_event, TRUE);
}

unsigned get_terminal_width(FILE *file)
{
    CONSOLE_SCREEN_BUFFER_INFO screen;
    if (!GetConsoleScreenBufferInfo(get_stream_handle(file), &screen))
        return 0;
    return (unsigned)(screen.srWindow.Right - screen.srWindow.Left + 1);
}

/* Windows has no wcwidth. GetStringTypeW approximates it, but omits Hangul and the code points
 * above 0xffff, where emoji and ideographs are wide. */
unsigned get_character_width(uint32_t code_point)
{
    wchar_t unit = (wchar_t)code_point;
    WORD type = 0;
    if (code_point < 0x300)
        return 1;
    if (code_point > 0xffff)
        return code_point >= 0x1f300 ? 2 : 1;
    GetStringTypeW(CT_CTYPE3, &unit, 1, &type);
    bool hangul = code_point >= 0xac00 && code_point <= 0xd7a3;
    bool wide = hangul || type & (C3_FULLWIDTH | C3_IDEOGRAPH | C3_HIRAGANA | C3_KATAKANA);
    return type & C3_NONSPACING ? 0 : wide && !(type & C3_HALFWIDTH) ? 2 : 1;
}

bool path_is_stream(const char *path)
{
    struct stat status;
    /* Calling stat on a named pipe would connect to it. */
    return _strnicmp(path, "\\\\.\\pipe\\", 9) == 0 ||
           (stat(path, &status) == 0 && S_ISCHR(status.st_mode));
}

FILE *open_source_file(const char *path, [[maybe_unused]] uint32_t owner_uid,
                       uint64_t *changed_unix_ns)
{
    struct error ignored;
    FILETIME modified;
    FILE *file = path_is_local(path) ? open_regular_file(path, &ignored) : nullptr;
    if (file && GetFileTime(get_stream_handle(file), nullptr, nullptr, &modified))
        *changed_unix_ns = file_time_to_unix_ns(modified);
    return file;
}

FILE *download_source_file(const char *, const char *)
{
    return nullptr;
}

static bool get_file_identity(const char *path, BY_HANDLE_FILE_INFORMATION *info)
{
    AUTO_CLOSE HANDLE file =
        path_is_stream(path) ? nullptr : open_handle(path, FILE_READ_ATTRIBUTES, OPEN_EXISTING);
    return file && GetFileInformationByHandle(file, info);
}

bool is_same_file(const char *path, const char *other_path)
{
    BY_HANDLE_FILE_INFORMATION first, second;
    return get_file_identity(path, &first) && get_file_identity(other_path, &second) &&
           first.dwVolumeSerialNumber == second.dwVolumeSerialNumber &&
           first.nFileIndexHigh == second.nFileIndexHigh &&
           first.nFileIndexLow == second.nFileIndexLow;
}
