/* The entry point of each Windows program. Converts the arguments to UTF-8 and calls main. */
#include "common/os/win32.h"

int main(int argc, char **argv);

/* Writes UTF-16 to a console instead of changing its code page, which the target shares. */
static void write_stderr(const char *text)
{
    HANDLE console = GetStdHandle(STD_ERROR_HANDLE);
    AUTO_FREE wchar_t *wide = convert_to_utf16(text);
    DWORD mode, written;
    fflush(stderr);
    if (GetConsoleMode(console, &mode))
        WriteConsoleW(console, wide, (DWORD)wcslen(wide), &written, nullptr);
    else
        fputs(text, stderr);
    fflush(stderr);
}

int wmain(int argc, wchar_t **wide_argv)
{
    log_writer = write_stderr;
    char **argv = allocate((size_t)argc + 1, sizeof *argv);
    for (int i = 0; i < argc; i++)
        argv[i] = convert_to_utf8(wide_argv[i]);
    return main(argc, argv);
}
