/* Writes a profile with known contents to standard output, for synthetic.py. Standard input holds
 * NUL-terminated words: commands, each followed by its values. */
#include "common/os/os.h"
#include "common/profile/writer.h"

constexpr size_t SAMPLES_PER_FLUSH = 8000;

static struct profile profile;
static struct pr0f_writer writer;
static struct events events;
static uint64_t period_ns;

static const char *read_word(void)
{
    static char *word;
    static size_t capacity;
    return getdelim(&word, &capacity, '\0', stdin) < 0 ? "" : word;
}

static uint64_t read_number(void)
{
    return strtoull(read_word(), nullptr, 10);
}

static string_id read_string(void)
{
    return profile_add_string(&profile, read_word());
}

static void flush_events(void)
{
    pr0f_write_flush(&writer, &profile, &events);
    fwrite(writer.bytes.items, 1, writer.bytes.count, stdout);
    writer.bytes.count = 0;
}

static void add_recording(void)
{
    struct recording recording = {.start_unix_ns = 1700000000 * NS_PER_SECOND};
    recording.period_ns = period_ns = read_number();
    recording.flags = read_number();
    pr0f_write_header(&writer, recording, read_word(), "ptrace");
    pr0f_write_epoch(&writer);
}

static void add_module(void)
{
    struct module module = {.path = read_string()};
    module.kind = read_number();
    module.names = read_number();
    module.build_id = read_string();
    module.owner_uid = read_number();
    profile_add_module(&profile, module);
}

static void set_module_role(void)
{
    module_id id = read_number();
    uint64_t role = read_number();
    array_for_each(module, &profile.modules)
        if (module - profile.modules.items == id)
            module->role = role;
}

static void add_function(void)
{
    struct function function = {.module = read_number()};
    function.start = read_number();
    function.name = read_string();
    function.file = read_string();
    function.unnamed = read_number();
    profile_add_function(&profile, function);
}

static void add_source_location(void)
{
    struct source_location source_location = {.function = read_number()};
    source_location.file = read_string();
    source_location.line = read_number();
    source_location.inlined_at = read_number();
    profile_add_source_location(&profile, source_location);
}

static void add_location(void)
{
    module_id module = read_number();
    location_id id = profile_add_location(&profile, module, read_number());
    profile.locations.items[id].source_location = read_number();
}

static void add_stack(void)
{
    stack_id parent = read_number();
    profile_add_stack(&profile, parent, read_number());
}

static void add_thread(void)
{
    struct thread thread = {.pid = read_number()};
    thread.tid = read_number();
    thread.name = read_string();
    thread.process_name = read_string();
    profile_add_thread(&profile, thread);
}

static struct sample read_sample(void)
{
    struct sample sample = {.thread = read_number()};
    sample.stack = read_number();
    sample.time_ns = read_number();
    sample.weight_ns = read_number();
    return sample;
}

/* Adds samples one period apart that share the weight. With a count of 0, the weight is
 * unattributed time. */
static void add_samples(void)
{
    struct sample sample = read_sample();
    struct cpu_time time = {.time_ns = sample.time_ns, .thread = sample.thread};
    time.samples = read_number();
    *(time.samples ? &time.cpu_ns : &time.unattributed_ns) = sample.weight_ns;
    time.unattributed_stack = sample.stack;
    array_push(&events.cpu_times, time);
    sample.weight_ns = 0;
    for (uint32_t i = 0; i < time.samples; i++, sample.time_ns += period_ns)
        array_push(&events.samples, sample);
    flush_events();
}

static void add_wait(void)
{
    struct sample wait = read_sample();
    wait.state = read_number();
    wait.system_call = read_string();
    array_push(&events.waits, wait);
}

/* Ends the latest wait. Its candidates follow their count. */
static void add_wakeup(void)
{
    const struct sample *wait = &array_get_last(&events.waits);
    struct wakeup wakeup = {.time_ns = wait->time_ns + wait->weight_ns,
                            .duration_ns = wait->weight_ns,
                            .thread = wait->thread};
    wakeup.source = read_number();
    wakeup.resource = read_number();
    uint64_t waker_count = read_number();
    for (uint64_t i = 0; i < MIN(waker_count, (uint64_t)MAX_WAKERS); i++) {
        wakeup.wakers[i] = read_number();
        wakeup.evidence[i] = read_number();
    }
    array_push(&events.wakeups, wakeup);
}

/* Advances *seed, and returns one of the existing stacks, skewed to low IDs. */
static stack_id draw_stack(uint64_t *seed)
{
    *seed = *seed * 6364136223846793005U + 1442695040888963407U;
    double draw = (double)(*seed >> 32) / 4294967296.0;
    return 1 + (stack_id)(draw * draw * draw * (double)(profile.stacks.count - 1));
}

/* Adds one sample per thread per tick. */
static void add_random_samples(void)
{
    uint64_t count = read_number(), seed = 1, threads = profile.threads.count - 1;
    for (uint64_t i = 0; i < count; i++) {
        stack_id stack = draw_stack(&seed);
        array_push(&events.samples,
                   (struct sample){.time_ns = i / threads * period_ns + (seed >> 20) % period_ns,
                                   .thread = 1 + i % threads,
                                   .stack = stack});
        if (events.samples.count == SAMPLES_PER_FLUSH)
            flush_events();
    }
}

/* Adds one allocation per thread per tick. Three in four are freed, up to a second later. */
static void add_random_allocations(void)
{
    uint64_t count = read_number(), seed = 1, threads = profile.threads.count - 1;
    for (uint64_t i = 0; i < count; i++) {
        struct allocation row = {.time_ns = i / threads * period_ns,
                                 .id = i + 1,
                                 .weight_bytes = 512 << 10,
                                 .thread = 1 + i % threads,
                                 .stack = draw_stack(&seed)};
        row.size = 1 + (seed >> 20) % 4096;
        array_push(&events.allocations, row);
        uint64_t end_ns = row.time_ns + (seed >> 16) % NS_PER_SECOND;
        if (i % 4)
            array_push(&events.deallocations,
                       (struct deallocation){end_ns, row.id, ALLOCATION_FREED});
        if (events.allocations.count == SAMPLES_PER_FLUSH)
            flush_events();
    }
}

static void add_frame(void)
{
    struct frame frame = {.thread = read_number()};
    frame.time_ns = read_number();
    frame.duration_ns = read_number();
    frame.usage.is_measured = read_number();
    frame.usage.cpu_ns = read_number();
    frame.usage.kernel_ns = read_number();
    frame.usage.page_faults = read_number();
    array_push(&events.frames, frame);
}

static void add_allocation(void)
{
    struct allocation allocation = {.id = read_number()};
    allocation.thread = read_number();
    allocation.stack = read_number();
    allocation.time_ns = read_number();
    allocation.size = read_number();
    allocation.weight_bytes = read_number();
    allocation.is_carried = read_number();
    array_push(&events.allocations, allocation);
}

static void add_deallocation(void)
{
    struct deallocation deallocation = {.id = read_number()};
    deallocation.time_ns = read_number();
    deallocation.ending = read_number();
    array_push(&events.deallocations, deallocation);
}

static void add_page_faults(void)
{
    struct page_fault fault = {.thread = read_number()};
    fault.stack = read_number();
    fault.time_ns = read_number();
    fault.count = read_number();
    array_push(&events.page_faults, fault);
}

static void add_note(void)
{
    struct note note = {.text = read_string()};
    note.subject = read_string();
    note.reason = read_string();
    note.kind = note.subject ? NOTE_PROCESS : NOTE_RECORDING;
    array_push(&events.notes, note);
}

static void add_health(void)
{
    struct health health = {.time_ns = read_number()};
    health.span_ns = health.time_ns;
    health.samples = read_number();
    health.lost = read_number();
    health.truncated = read_number();
    array_push(&events.health, health);
}

int main(void)
{
    static const struct {
        const char *name;
        void (*run)(void);
    } commands[] = {
        {"recording", add_recording},
        {"module", add_module},
        {"module_role", set_module_role},
        {"function", add_function},
        {"source_location", add_source_location},
        {"location", add_location},
        {"stack", add_stack},
        {"thread", add_thread},
        {"samples", add_samples},
        {"wait", add_wait},
        {"random", add_random_samples},
        {"random_allocations", add_random_allocations},
        {"note", add_note},
        {"health", add_health},
        {"frame", add_frame},
        {"wakeup", add_wakeup},
        {"allocation", add_allocation},
        {"deallocation", add_deallocation},
        {"page_faults", add_page_faults},
    };
    profile_init(&profile);
    for (const char *word; *(word = read_word());) {
        size_t i = 0;
        while (strcmp(word, commands[i].name) != 0)
            if (++i == COUNT_OF(commands))
                return EXIT_FAILURE;
        commands[i].run();
    }
    flush_events();
    pr0f_write_done(&writer);
    pr0f_write_names(&writer, &profile);
    fwrite(writer.bytes.items, 1, writer.bytes.count, stdout);
    return fflush(stdout) != 0;
}
