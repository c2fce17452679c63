#include "sampler/linux/process/reaper.h"

#include "common/base/text.h"
#include "sampler/linux/procfs/proc.h"
#include "sampler/record/config.h"

#include <sys/mman.h>
#include <unistd.h>

static struct command_state *state;

struct command_state *command_state_create(void)
{
    state = mmap(nullptr, sizeof *state, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (state == MAP_FAILED)
        return nullptr;
    state->status = -1;
    return state;
}

void command_set_pid(pid_t pid)
{
    state->pid = pid;
}

bool is_own_program(const char *name)
{
    return text_starts_with(name, "csamp");
}

void child_reap(const siginfo_t *event)
{
    siginfo_t reaped;
    if (event->si_pid == state->pid && state->status < 0)
        state->status = event->si_status + (event->si_code == CLD_EXITED ? 0 : 128);
    waitid(P_PID, (id_t)event->si_pid, &reaped, WEXITED | WNOHANG | __WALL);
}

/* waitid also reports the stops of a child that a ticker has seized. A `pid` of 0 selects any. */
static bool peek_dead_child(pid_t pid, siginfo_t *event, int flags)
{
    event->si_pid = 0;
    return waitid(pid ? P_PID : P_ALL, (id_t)pid, event,
                  WEXITED | WNOWAIT | __WALL | __WNOTHREAD | flags) == 0 &&
           event->si_pid && event->si_code != CLD_TRAPPED;
}

void children_reap_orphans(void)
{
    siginfo_t event;
    while (peek_dead_child(0, &event, WNOHANG) && event.si_pid != state->pid)
        child_reap(&event);
}

/* Orphans are reparented to the main thread. Its `children` file needs CONFIG_PROC_CHILDREN. */
static void list_children(id_array *pids)
{
    AUTO_FREE char *path = string_format("/proc/self/task/%d/children", getpid());
    AUTO_FCLOSE FILE *file = fopen(path, "re");
    if (file) {
        for (char word[16]; fscanf(file, "%15s", word) == 1;)
            array_push(pids, (uint32_t)strtoul(word, nullptr, 10));
        return;
    }
    AUTO_ARRAY id_array all_pids = {};
    struct task_status status;
    proc_list_ids("/proc", &all_pids);
    array_for_each(pid, &all_pids)
        if (proc_read_status((pid_t)*pid, &status) && status.parent == getpid())
            array_push(pids, *pid);
}

void children_list_orphans(id_array *pids)
{
    /* A child that exited during the listing may have left children of its own. */
    for (bool has_reaped = true; has_reaped;) {
        AUTO_ARRAY id_array children = {};
        list_children(&children);
        has_reaped = false;
        pids->count = 0;
        array_for_each(pid, &children) {
            siginfo_t event;
            struct task_status status;
            if ((pid_t)*pid == state->pid && state->status < 0)
                continue;
            if (peek_dead_child((pid_t)*pid, &event, WNOHANG)) {
                child_reap(&event);
                has_reaped = true;
            } else if (!proc_read_status((pid_t)*pid, &status) || !is_own_program(status.name)) {
                array_push(pids, *pid);
            }
        }
        has_reaped &= !pids->count;
    }
}

int command_wait(void)
{
    siginfo_t event;
    while (state->status < 0 && peek_dead_child(0, &event, 0))
        child_reap(&event);
    return state->status < 0 ? EXIT_OWN_FAILURE : state->status;
}
