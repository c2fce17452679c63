#include "sampler/linux/memory/fault_totals.h"

/* The slot of a process. */
struct fault_account {
    uint64_t own_count, children_count; /* the latest readings */
    uint64_t attributed_count;          /* of its own faults */
    bool is_reaped;
};

static struct fault_account *get_account(struct target_process *process)
{
    if (!process->slots[OWNER_PAGE_FAULTS])
        process->slots[OWNER_PAGE_FAULTS] = allocate(1, sizeof(struct fault_account));
    return process->slots[OWNER_PAGE_FAULTS];
}

/* Returns the increase of the counter of the children that `process` has reaped. */
static uint64_t read_counters(struct target_process *process)
{
    struct fault_account *account = get_account(process);
    struct task_stat stat;
    if (process->is_gone || !proc_read_process_stat(process->pid, &stat) ||
        stat.children_page_faults < account->children_count)
        return 0;
    uint64_t increase = stat.children_page_faults - account->children_count;
    account->own_count = stat.page_faults;
    account->children_count = stat.children_page_faults;
    return increase;
}

void fault_totals_init(struct fault_totals *totals, struct target *target,
                       struct profile_builder *builder)
{
    *totals = (struct fault_totals){.target = target, .builder = builder};
    array_for_each(process, &target->processes) {
        read_counters(*process);
        get_account(*process)->attributed_count = get_account(*process)->own_count;
    }
}

void fault_totals_count_sample(struct target_process *process, uint64_t fault_count)
{
    get_account(process)->attributed_count += fault_count;
}

void fault_totals_read(struct fault_totals *totals)
{
    array_for_each(process, &totals->target->processes)
        if ((*process)->scan.has_run_since_flush)
            totals->reaped_count += (int64_t)read_counters(*process);
    /* A counter that was just read may include a child that the scan found alive. */
    uint64_t clock_ns;
    array_for_each(process, &totals->target->processes)
        get_account(*process)->is_reaped =
            (*process)->is_gone || !process_read_clock(*process, &clock_ns);
}

static void add_unsampled_row(struct profile_builder *builder, struct target_thread *thread,
                              uint64_t fault_count, uint64_t time_ns)
{
    struct profile *profile = &builder->profile;
    if (!*thread->recorded.name)
        thread_refresh_name(thread, builder);
    array_push(&builder->events.page_faults,
               (struct page_fault){.time_ns = time_ns,
                                   .count = fault_count,
                                   .thread = builder_intern_thread(builder, &thread->recorded),
                                   .stack = profile_add_stack(
                                       profile, 0, profile_add_marker(profile, MARKER_UNSAMPLED))});
}

void fault_totals_flush(struct fault_totals *totals, uint64_t now_ns)
{
    struct target *target = totals->target;
    /* The counters include the threads that --tid leaves out. */
    if (target->options->tids.count)
        return;
    array_for_each(entry, &target->processes) {
        struct target_process *process = *entry;
        struct fault_account *account = get_account(process);
        if (account->is_reaped || process->is_gone) {
            totals->reaped_count -= (int64_t)(account->attributed_count + account->children_count);
            *account = (struct fault_account){.is_reaped = true};
        } else if (account->own_count > account->attributed_count && process->threads.count) {
            add_unsampled_row(totals->builder, process->threads.items[0],
                              account->own_count - account->attributed_count, now_ns);
            account->attributed_count = account->own_count;
        }
    }
    struct target_thread *root = target_find_last_thread(target, target->root_pid);
    if (totals->reaped_count > 0 && root) {
        add_unsampled_row(totals->builder, root, (uint64_t)totals->reaped_count, now_ns);
        totals->reaped_count = 0;
    }
}
