#include "sampler/linux/process/process_title.h"

#include "common/base/text.h"
#include "sampler/linux/procfs/proc.h"

#include <unistd.h>

/* A new process sets its title soon, so the interval between reads grows with its age. */
constexpr uint64_t MIN_READ_INTERVAL_NS = 10 * NS_PER_MS;
constexpr uint64_t MAX_READ_INTERVAL_NS = 500 * NS_PER_MS;

/* `command_line` holds the `size` bytes of /proc/PID/cmdline, and a terminator. A title is one
 * string of several words, followed only by padding. */
static bool is_title(const char *command_line, size_t size, const char *name)
{
    for (size_t i = strlen(command_line); i < size; i++)
        if (command_line[i] && command_line[i] != ' ')
            return false;
    const char *base_name = path_get_basename(command_line);
    bool is_program_path =
        strcmp(base_name, name) == 0 || (strchr(name, ' ') && text_starts_with(base_name, name)) ||
        (base_name != command_line && !strchr(base_name, ' ') && text_starts_with(base_name, name));
    return strchr(command_line, ' ') && !is_program_path;
}

void process_title_refresh(struct process_title *title, pid_t pid, const char *name)
{
    uint64_t now_ns = get_monotonic_ns();
    if (now_ns < title->next_read_ns)
        return;
    if (!title->first_read_ns)
        title->first_read_ns = now_ns;
    title->next_read_ns =
        now_ns +
        MIN(MAX((now_ns - title->first_read_ns) / 2, MIN_READ_INTERVAL_NS), MAX_READ_INTERVAL_NS);
    char command_line[2 * PROCESS_TITLE_BYTES];
    int fd = proc_open("%d/cmdline", pid);
    if (fd < 0)
        return;
    ssize_t size = read(fd, command_line, sizeof command_line - 1);
    close(fd);
    if (size <= 0) /* it has exited */
        return;
    command_line[size] = '\0';
    size_t length = is_title(command_line, (size_t)size, name) ? strlen(command_line) : 0;
    length = MIN(length, sizeof title->text - 1);
    while (length && command_line[length - 1] == ' ')
        length--;
    memcpy(title->text, command_line, length);
    title->text[length] = '\0';
}
