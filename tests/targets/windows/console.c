/* Simulates a console user. Runs the command line in argv[2] and waits for a line of input. If
 * argv[1] is "interrupt", it then sends Ctrl-C. If it is "kill", it terminates the command while
 * the command has suspended the thread whose ID is on that line. Exits with the status of the
 * command. */
#include <stdio.h>
#include <stdlib.h>
#include <windows.h>

static BOOL WINAPI ignore_ctrl_c(DWORD event)
{
    return event == CTRL_C_EVENT;
}

static BOOL is_suspended(HANDLE thread)
{
    DWORD count = SuspendThread(thread);
    ResumeThread(thread);
    return count != 0;
}

static BOOL suspend_during_sample(HANDLE recorder, HANDLE target_thread)
{
    CONTEXT registers = {.ContextFlags = CONTEXT_CONTROL};
    for (int attempt = 0; attempt < 20000; attempt++) {
        SuspendThread(recorder);
        GetThreadContext(recorder, &registers);
        if (is_suspended(target_thread))
            return TRUE;
        ResumeThread(recorder);
        Sleep(attempt % 3);
    }
    return FALSE;
}

int wmain(int argc, wchar_t **argv)
{
    STARTUPINFOW startup = {.cb = sizeof startup,
                            .dwFlags = STARTF_USESTDHANDLES,
                            .hStdOutput = GetStdHandle(STD_OUTPUT_HANDLE),
                            .hStdError = GetStdHandle(STD_ERROR_HANDLE)};
    PROCESS_INFORMATION command;
    char line[32];
    DWORD status = 1;
    FreeConsole();
    if (argc != 3 || !AllocConsole())
        return 99;
    SetConsoleCtrlHandler(NULL, FALSE);
    SetConsoleCtrlHandler(ignore_ctrl_c, TRUE);
    if (!CreateProcessW(NULL, argv[2], NULL, NULL, TRUE, 0, NULL, NULL, &startup, &command) ||
        !fgets(line, sizeof line, stdin))
        return 98;
    if (wcscmp(argv[1], L"interrupt") == 0)
        GenerateConsoleCtrlEvent(CTRL_C_EVENT, 0);
    else if (suspend_during_sample(command.hThread, OpenThread(THREAD_SUSPEND_RESUME, FALSE,
                                                               strtoul(line, NULL, 10))))
        TerminateProcess(command.hProcess, 9);
    else
        TerminateProcess(command.hProcess, 97);
    WaitForSingleObject(command.hProcess, INFINITE);
    GetExitCodeProcess(command.hProcess, &status);
    return (int)status;
}
