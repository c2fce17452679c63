#include "sampler/record/profile_builder.h"

#include "common/os/os.h"
#include "sampler/record/live_heap.h"

#include <inttypes.h>

/* Exceeding either limit starts a new epoch, which bounds the memory of a long recording. */
constexpr size_t MAX_EPOCH_STACKS = 500000;
constexpr size_t MAX_EPOCH_THREADS = 20000;

void builder_init(struct profile_builder *builder, uint64_t period_ns, uint32_t bucket_bytes)
{
    *builder = (struct profile_builder){.period_ns = period_ns, .bucket_bytes = bucket_bytes};
    profile_init(&builder->profile);
}

void builder_deinit(struct profile_builder *builder)
{
    profile_deinit(&builder->profile);
    classic_selector_deinit(&builder->classic_selector);
    table_deinit(&builder->live_allocations);
    events_deinit(&builder->events);
    array_deinit(&builder->previous_sample_indexes);
    pr0f_writer_deinit(&builder->writer);
}

void builder_begin_epoch(struct profile_builder *builder)
{
    CLEANUP(profile_deinit) struct profile previous = builder->profile;
    profile_init(&builder->profile);
    live_heap_carry(builder, &previous);
    builder->carried_stack_count = builder->profile.stacks.count;
    builder->carried_thread_count = builder->profile.threads.count;
    builder->epoch++;
    pr0f_write_epoch(&builder->writer);
}

bool builder_needs_new_epoch(const struct profile_builder *builder)
{
    return builder->profile.stacks.count > builder->carried_stack_count + MAX_EPOCH_STACKS ||
           builder->profile.threads.count > builder->carried_thread_count + MAX_EPOCH_THREADS;
}

thread_id builder_intern_thread(struct profile_builder *builder, struct recorded_thread *thread)
{
    if (thread->epoch != builder->epoch) {
        struct profile *profile = &builder->profile;
        struct thread row = {.pid = thread->pid,
                             .tid = thread->tid,
                             .serial = thread->serial,
                             .name = profile_add_string(profile, thread->name),
                             .process_name = profile_add_string(profile, thread->process_name),
                             .process_title = profile_add_string(profile, thread->process_title)};
        thread->id = profile_add_thread(profile, row);
        thread->epoch = builder->epoch;
        thread->last_stack = 0;
    }
    return thread->id;
}

static void record_thread_names(struct profile_builder *builder,
                                const struct recorded_thread *thread)
{
    struct profile *profile = &builder->profile;
    if (thread->epoch == builder->epoch)
        array_push(&builder->events.thread_names,
                   (struct thread_name){thread->id, profile_add_string(profile, thread->name),
                                        profile_add_string(profile, thread->process_name),
                                        profile_add_string(profile, thread->process_title)});
}

void builder_set_process_title(struct profile_builder *builder, struct recorded_thread *thread,
                               const char *title)
{
    if (strcmp(title, thread->process_title) == 0)
        return;
    snprintf(thread->process_title, sizeof thread->process_title, "%s", title);
    record_thread_names(builder, thread);
}

void builder_rename_thread(struct profile_builder *builder, struct recorded_thread *thread,
                           const char *name, const char *process_name)
{
    if (strcmp(name, thread->name) == 0 && strcmp(process_name, thread->process_name) == 0)
        return;
    snprintf(thread->name, sizeof thread->name, "%s", name);
    snprintf(thread->process_name, sizeof thread->process_name, "%s", process_name);
    record_thread_names(builder, thread);
}

void script_function_init(struct script_function *function, const char *name, const char *file,
                          uint32_t first_line)
{
    *function = (struct script_function){
        .module = {.row = {.kind = MODULE_JIT, .names = NAMES_LINES, .role = ROLE_SCRIPT},
                   .path = file,
                   .build_id = ""},
        .name = name,
        .first_line = first_line,
        .key = (uint64_t)first_line << 32 | hash_bytes(name, strlen(name))};
}

/* A script's locations are named now, since no file can name them later. */
static location_id intern_script_location(struct profile *profile,
                                          const struct script_function *function, uint32_t line)
{
    module_id module = function->module.id;
    location_id id = profile_add_versioned_location(profile, module, line, function->key);
    if (profile->locations.items[id].source_location)
        return id;
    struct function row = {.start = MAX(function->first_line, 1),
                           .module = module,
                           .name = profile_add_string(profile, function->name),
                           .file = profile->modules.items[module].path};
    struct source_location source = {
        .function = profile_add_function(profile, row), .file = row.file, .line = line};
    profile->locations.items[id].source_location = profile_add_source_location(profile, source);
    return id;
}

static location_id intern_location_at(struct profile_builder *builder, struct recorded_frame frame,
                                      uint64_t time_ns)
{
    struct profile *profile = &builder->profile;
    struct recorded_module *module = frame.module;
    uint64_t code_version =
        module->get_code_version ? module->get_code_version(module, frame.address, time_ns) : 0;
    if (module->epoch != builder->epoch) {
        struct module row = module->row;
        row.path = profile_add_string(profile, module->path);
        row.build_id = profile_add_string(profile, module->build_id);
        if (module->jitdump_path)
            row.jitdump_path = profile_add_string(profile, module->jitdump_path);
        module->id = profile_add_module(profile, row);
        module->epoch = builder->epoch;
    }
    if (module->row.role == ROLE_SCRIPT)
        return intern_script_location(profile, (const struct script_function *)module,
                                      (uint32_t)frame.address);
    return profile_add_versioned_location(profile, module->id, frame.address, code_version);
}

location_id builder_intern_location(struct profile_builder *builder, struct recorded_frame frame)
{
    return intern_location_at(builder, frame, get_monotonic_ns());
}

static stack_id intern_stack_at(struct profile_builder *builder, struct recorded_stack stack,
                                uint64_t time_ns)
{
    struct profile *profile = &builder->profile;
    stack_id id = 0;
    if (stack.truncated || !stack.depth)
        id = profile_add_stack(profile, 0, profile_add_marker(profile, MARKER_TRUNCATED));
    for (uint32_t i = MIN(stack.depth, MAX_STACK_DEPTH - 1); i-- > 0;) {
        struct recorded_frame frame = stack.frames[i];
        if (i == 0 && builder->bucket_bytes)
            frame.address &= ~(uint64_t)(builder->bucket_bytes - 1);
        id = profile_add_stack(profile, id, intern_location_at(builder, frame, time_ns));
    }
    return id;
}

stack_id builder_intern_stack(struct profile_builder *builder, struct recorded_stack stack)
{
    return intern_stack_at(builder, stack, get_monotonic_ns());
}

void builder_add_sample(struct profile_builder *builder, struct recorded_thread *thread,
                        uint64_t time_ns, struct recorded_stack stack, zone_id zone)
{
    struct sample sample = {.time_ns = time_ns, .zone = zone};
    sample.thread = builder_intern_thread(builder, thread);
    sample.stack = thread->last_stack = intern_stack_at(builder, stack, time_ns);
    array_push(&builder->previous_sample_indexes, thread->last_sample_index);
    thread->last_sample_index = (uint32_t)builder->events.samples.count;
    array_push(&builder->events.samples, sample);
    thread->unattributed_samples++;
    builder->span.samples++;
    builder->span.truncated += stack.truncated;
    const struct sample_listener *listener = &builder->sample_listener;
    if (listener->handle_sample && stack.depth)
        listener->handle_sample(listener->context, thread, stack.frames[0]);
    if (builder->classic)
        classic_selector_count_sample(&builder->classic_selector, builder->classic, thread->pid,
                                      stack.depth ? stack.frames : nullptr);
}

void builder_attribute_cpu_time(struct profile_builder *builder, struct recorded_thread *thread,
                                uint64_t cpu_ns, uint64_t unsampled_ns, const char *marker)
{
    struct profile *profile = &builder->profile;
    struct cpu_time time = {.time_ns = builder->span_start_ns,
                            .cpu_ns = cpu_ns,
                            .unattributed_ns = unsampled_ns,
                            .thread = builder_intern_thread(builder, thread),
                            .samples = thread->unattributed_samples};
    if (unsampled_ns && marker)
        time.unattributed_stack =
            profile_add_stack(profile, 0, profile_add_marker(profile, marker));
    else if (unsampled_ns)
        time.unattributed_stack = thread->last_stack;
    array_push(&builder->events.cpu_times, time);
    thread->unattributed_samples = 0;
    builder->span.cpu_ns += cpu_ns + unsampled_ns;
}

void builder_set_sample_weights(struct profile_builder *builder, struct recorded_thread *thread,
                                uint32_t group_size, const uint64_t *weights_ns, size_t count)
{
    uint32_t index = thread->last_sample_index;
    for (size_t i = thread->unattributed_samples; i-- > 0;) {
        builder->events.samples.items[index].weight_ns = weights_ns[MIN(i / group_size, count - 1)];
        index = builder->previous_sample_indexes.items[index];
    }
}

void builder_add_note(struct profile_builder *builder, const char *text)
{
    array_push(
        &builder->events.notes,
        (struct note){.text = profile_add_string(&builder->profile, text), .kind = NOTE_RECORDING});
}

void builder_add_process_note(struct profile_builder *builder, enum note_kind kind,
                              const char *process_name, const char *summary, const char *reason)
{
    AUTO_FREE char *text = string_format("%s: %s", summary, reason);
    struct note note = {.text = profile_add_string(&builder->profile, text), .kind = kind};
    note.subject = profile_add_string(&builder->profile, process_name);
    note.reason = profile_add_string(&builder->profile, reason);
    array_push(&builder->events.notes, note);
}

void builder_add_warning(struct profile_builder *builder, const char *process_name,
                         const char *summary, const char *reason)
{
    constexpr unsigned MAX_PRINTED = 5;
    if (++builder->warnings <= MAX_PRINTED)
        log_message("%s: %s", summary, reason);
    else if (builder->warnings == MAX_PRINTED + 1)
        log_message("more processes are not sampled as requested; see the notes in csamp-report");
    builder_add_process_note(builder, NOTE_PROCESS, process_name, summary, reason);
}

void builder_flush(struct profile_builder *builder, uint64_t now_ns)
{
    struct health *span = &builder->span, *total = &builder->total;
    span->time_ns = now_ns;
    span->span_ns = now_ns - builder->span_start_ns;
    /* Compare running totals, so that random variation between spans is not counted as lost
     * samples. */
    uint64_t cpu_ns = total->cpu_ns + span->cpu_ns;
    uint64_t due = subtract_saturating(cpu_ns, builder->kernel_ns) / builder->period_ns;
    uint64_t accounted = total->samples + span->samples + total->lost + span->lost;
    span->lost += MAX(due, accounted) - accounted;
    array_push(&builder->events.health, *span);
    health_add(total, span);
    *span = (struct health){};
    builder->span_start_ns = now_ns;
    builder->has_frames |= builder->events.frames.count > 0;
    pr0f_write_flush(&builder->writer, &builder->profile, &builder->events);
    builder->previous_sample_indexes.count = 0;
}

char *builder_format_health(const struct profile_builder *builder, bool with_stacks)
{
    const struct health *health = &builder->total;
    double cpu_seconds = (double)health->cpu_ns / NS_PER_SECOND;
    if (!health->samples)
        return string_format("0 samples: the target used %.3f s of CPU time", cpu_seconds);
    double requested_hz = (double)NS_PER_SECOND / (double)builder->period_ns;
    double achieved_hz =
        requested_hz * (double)health->samples / (double)(health->samples + health->lost);
    /* Round down, so that 100% means every stack. */
    uint64_t complete_tenths = (health->samples - health->truncated) * 1000 / health->samples;
    AUTO_FREE char *stacks =
        string_format(", %.1f%% complete stacks", (double)complete_tenths / 10);
    AUTO_FREE char *overhead = string_format(", stops took %.1f%% of the target's time",
                                             100.0 * (double)health->pause_ns /
                                                 (double)MAX(health->cpu_ns + health->pause_ns, 1));
    /* The kernel does not report the overhead of perf_event's samples. */
    return string_format("%" PRIu64 " sample%s at %.0f Hz of %.0f, %" PRIu64 " lost%s%s%s%s",
                         health->samples, health->samples == 1 ? "" : "s", achieved_hz,
                         requested_hz, health->lost, with_stacks ? stacks : "",
                         builder->used_perf_event ? "" : overhead,
                         builder->ticked_remotely ? ", ticked from another CPU" : "",
                         builder->used_perf_event ? ", through perf_event" : "");
}
