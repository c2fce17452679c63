#include "sampler/windows/launch.h"

#include "common/os/os.h"
#include "sampler/windows/target.h"
#include "sampler/windows/watchdog.h"

/* Backslashes need escaping only where they precede a quote. */
static void append_quoted_argument(byte_array *line, const char *argument)
{
    array_push(line, '"');
    for (size_t backslashes = 0;; argument++) {
        size_t escapes = *argument == '"' ? backslashes + 1 : !*argument ? backslashes : 0;
        while (escapes--)
            array_push(line, '\\');
        if (!*argument)
            break;
        backslashes = *argument == '\\' ? backslashes + 1 : 0;
        array_push(line, (uint8_t)*argument);
    }
    array_push(line, '"');
}

char *format_command_line(char *const *arguments)
{
    byte_array line = {};
    for (char *const *argument = arguments; *argument; argument++) {
        if (argument != arguments)
            array_push(&line, ' ');
        if (**argument && !strpbrk(*argument, " \t\n\v\""))
            array_append(&line, *argument, strlen(*argument));
        else
            append_quoted_argument(&line, *argument);
    }
    array_push(&line, '\0');
    return (char *)line.items;
}

bool start_process(char *const *arguments, DWORD flags, PROCESS_INFORMATION *process)
{
    AUTO_FREE char *line = format_command_line(arguments);
    AUTO_FREE wchar_t *wide_line = convert_to_utf16(line);
    STARTUPINFOW startup;
    GetStartupInfoW(&startup);
    return CreateProcessW(nullptr, wide_line, nullptr, nullptr, TRUE, flags, nullptr, nullptr,
                          &startup, process);
}

/* Windows ignores trailing dots and spaces in a file name. */
static bool is_batch_file(const char *path)
{
    size_t length = strlen(path);
    while (length && strchr(". ", path[length - 1]))
        length--;
    const char *extension = path + length - MIN(length, 4);
    return _strnicmp(extension, ".bat", 4) == 0 || _strnicmp(extension, ".cmd", 4) == 0;
}

HANDLE command_launch(char *const *arguments, int *status, struct error *error)
{
    PROCESS_INFORMATION process;
    if (is_batch_file(arguments[0])) {
        *status = EXIT_CANNOT_EXECUTE;
        error_set(error,
                  "%s is a batch file, whose arguments cmd would interpret as commands; "
                  "to accept that, use `csamp run cmd /c %s`",
                  arguments[0], arguments[0]);
        return nullptr;
    }
    if (!start_process(arguments, CREATE_SUSPENDED, &process)) {
        DWORD code = GetLastError();
        bool missing = code == ERROR_FILE_NOT_FOUND || code == ERROR_PATH_NOT_FOUND;
        *status = missing ? EXIT_NOT_FOUND : EXIT_CANNOT_EXECUTE;
        error_set(error, "cannot run %s: %s; specify the path of an x64 Windows program",
                  arguments[0], get_last_error_text());
        return nullptr;
    }
    watchdog_set_suspended_thread(process.dwThreadId);
    if (check_architecture(process.hProcess, arguments[0], error)) {
        ResumeThread(process.hThread);
    } else {
        TerminateProcess(process.hProcess, EXIT_OWN_FAILURE);
        close_handle_indirect(&process.hProcess);
    }
    watchdog_set_suspended_thread(0);
    CloseHandle(process.hThread);
    return process.hProcess;
}

int process_wait(HANDLE process)
{
    DWORD status = EXIT_OWN_FAILURE;
    WaitForSingleObject(process, INFINITE);
    GetExitCodeProcess(process, &status);
    return (int)status;
}

void run_symbolizer(const char *path)
{
    AUTO_FREE char *symbolizer = resolve_program_relative_path("csamp-symbolize.exe");
    char *arguments[] = {symbolizer, "--", (char *)path, nullptr};
    PROCESS_INFORMATION process;
    if (!start_process(arguments, 0, &process)) {
        log_message("%s is not symbolized: cannot run %s: %s", path, symbolizer,
                    get_last_error_text());
        return;
    }
    int status = process_wait(process.hProcess);
    /* csamp-symbolize logs its own errors. The status of a crash or of Ctrl-C is negative. */
    if (status < 0)
        log_message("%s is not symbolized: csamp-symbolize exited with status %#x", path, status);
    CloseHandle(process.hThread);
    CloseHandle(process.hProcess);
}
