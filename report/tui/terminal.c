#include "report/tui/screen.h"

#include <fcntl.h>
#include <locale.h>
#include <poll.h>
#include <signal.h>
#include <unistd.h>

constexpr int ESCAPE_DELAY_MS = 50;

static SCREEN *screen;
/* The symbolizer's worker processes inherit the handlers, and must not restore the terminal. */
static pid_t owner_pid;
static volatile sig_atomic_t is_suspend_pending;

static void restore_terminal(void)
{
    if (screen && getpid() == owner_pid)
        endwin();
}

static void handle_fatal_signal(int signal_number)
{
    restore_terminal();
    signal(signal_number, SIG_DFL);
    raise(signal_number);
}

static void handle_suspend_signal(int)
{
    is_suspend_pending = true;
}

static void install_handler_unless_ignored(int signal_number, void (*handler)(int))
{
    struct sigaction previous_action;
    if (sigaction(signal_number, nullptr, &previous_action) == 0 &&
        previous_action.sa_handler != SIG_IGN)
        sigaction(signal_number, &(struct sigaction){.sa_handler = handler, .sa_flags = SA_RESTART},
                  nullptr);
}

bool terminal_init(struct error *error)
{
    static const int fatal_signals[] = {SIGHUP,  SIGINT,  SIGQUIT, SIGILL,  SIGABRT,
                                        SIGBUS,  SIGFPE,  SIGSEGV, SIGPIPE, SIGALRM,
                                        SIGTERM, SIGUSR1, SIGUSR2, SIGXCPU};
    if (!isatty(STDIN_FILENO) || !isatty(STDOUT_FILENO))
        return fail(error, "--tui needs a terminal; omit it for text output");
    /* Output is UTF-8 whatever the user's locale. */
    setlocale(LC_CTYPE, "C.UTF-8");
    owner_pid = getpid();
    for (size_t i = 0; i < COUNT_OF(fatal_signals); i++)
        install_handler_unless_ignored(fatal_signals[i], handle_fatal_signal);
    install_handler_unless_ignored(SIGTSTP, handle_suspend_signal);
    atexit(restore_terminal);
    screen = newterm(nullptr, stdout, stdin);
    if (!screen || !tigetstr("cup")) {
        terminal_deinit();
        return fail(error, "--tui cannot draw on this terminal type; try TERM=xterm");
    }
    cbreak();
    noecho();
    keypad(stdscr, true);
    set_escdelay(ESCAPE_DELAY_MS);
    curs_set(0);
    return true;
}

void terminal_deinit(void)
{
    SCREEN *old_screen = screen;
    restore_terminal();
    screen = nullptr;
    if (old_screen)
        delscreen(old_screen);
}

/* After SIGCONT, the next refresh() returns the terminal to curses mode. */
static void suspend_process(void)
{
    is_suspend_pending = false;
    endwin();
    signal(SIGTSTP, SIG_DFL);
    raise(SIGTSTP);
    install_handler_unless_ignored(SIGTSTP, handle_suspend_signal);
}

int terminal_read_key(int timeout_ms)
{
    wint_t key;
    timeout(0);
    int kind = get_wch(&key);
    if (kind != ERR)
        return kind == KEY_CODE_YES ? FUNCTION_KEY((int)key) : (int)key;
    /* Unlike read, poll is not restarted after a signal, so it returns on SIGWINCH and SIGTSTP. */
    struct pollfd input = {.fd = STDIN_FILENO, .events = POLLIN};
    if (!is_suspend_pending)
        poll(&input, 1, timeout_ms);
    if (is_suspend_pending)
        suspend_process();
    return input.revents & (POLLHUP | POLLERR | POLLNVAL) ? TERMINAL_HANGUP : NO_KEY;
}

void terminal_run_without_stderr(void (*callback)(struct browser *), struct browser *browser)
{
    int saved_fd = dup(STDERR_FILENO), null_fd = open("/dev/null", O_WRONLY | O_CLOEXEC);
    if (null_fd >= 0) {
        if (saved_fd >= 0)
            dup2(null_fd, STDERR_FILENO);
        close(null_fd);
    }
    callback(browser);
    if (saved_fd >= 0) {
        dup2(saved_fd, STDERR_FILENO);
        close(saved_fd);
    }
}
