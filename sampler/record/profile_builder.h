/* Aggregates samples into a profile, and encodes it at each flush. It is portable and does no file
 * I/O. Only the recorder's main thread may call it. */
#ifndef CSAMP_SAMPLER_RECORD_PROFILE_BUILDER_H
#define CSAMP_SAMPLER_RECORD_PROFILE_BUILDER_H

#include "common/os/os.h"
#include "common/profile/writer.h"
#include "sampler/record/classic_selector.h"

constexpr size_t THREAD_NAME_BYTES = 64;
constexpr size_t PROCESS_TITLE_BYTES = 128;

/* recorded_module and recorded_thread outlive epochs, and cache their ID in the current one. */
struct recorded_module {
    struct module row; /* without its string IDs */
    const char *path, *build_id;
    const char *jitdump_path; /* or nullptr */
    /* For generated code: returns location.code_version for a sample taken at `time_ns`. It is
     * called before the module is interned, and may modify it. */
    uint64_t (*get_code_version)(struct recorded_module *module, uint64_t address,
                                 uint64_t time_ns);
    bool is_program;               /* as opposed to a library */
    uint64_t code_start, code_end; /* link-time addresses, for --classic */
    uint32_t epoch;                /* 0 until it is first interned */
    module_id id;
};

/* Makes the builder intern `module` again, after its key has changed. */
static inline void recorded_module_invalidate(struct recorded_module *module)
{
    if (module->epoch)
        module->epoch = UINT32_MAX;
}

/* A function of a script. It is the module of its frames, whose addresses are line numbers. */
struct script_function {
    struct recorded_module module; /* its path is the script's file */
    const char *name;
    uint32_t first_line;
    uint64_t key; /* location.code_version, which distinguishes the functions on one line */
};

/* `name` and `file` must outlive the function. */
void script_function_init(struct script_function *function, const char *name, const char *file,
                          uint32_t first_line);

struct recorded_thread {
    uint32_t pid, tid, serial;
    char name[THREAD_NAME_BYTES], process_name[THREAD_NAME_BYTES];
    char process_title[PROCESS_TITLE_BYTES];
    uint32_t epoch;
    thread_id id;
    uint32_t unattributed_samples;
    uint32_t last_sample_index; /* in events.samples, if it has unattributed samples */
    stack_id last_stack;        /* of its latest sample in this epoch */
};

struct recorded_frame {
    struct recorded_module *module;
    uint64_t address;
};

struct recorded_stack {
    const struct recorded_frame *frames; /* innermost first */
    uint32_t depth;
    bool truncated;
};

/* Is called for each sample that has a stack, with its innermost frame before binning. */
struct sample_listener {
    void (*handle_sample)(void *context, const struct recorded_thread *thread,
                          struct recorded_frame innermost);
    void *context;
};

struct retained_allocation {
    uint64_t id;
    struct allocation row;
};

struct profile_builder {
    struct profile profile; /* of the current epoch */
    struct events events;
    id_array
        previous_sample_indexes; /* links each of events.samples to its thread's previous one */
    struct pr0f_writer writer;   /* the caller stores and clears its bytes */
    uint32_t epoch;
    uint64_t period_ns;
    uint32_t bucket_bytes;
    struct health span, total;
    uint64_t span_start_ns;
    bool ticked_remotely; /* some CPU had no low-latency ticker of its own */
    bool used_perf_event;
    bool has_frames; /* some flush has included a frame */
    unsigned warnings;
    uint64_t kernel_ns; /* the part of the total CPU time attributed to [kernel] */
    /* See live_heap.h. */
    TABLE_KEYED_BEFORE(struct retained_allocation, row) live_allocations;
    uint64_t allocation_id;                           /* the latest one */
    size_t carried_stack_count, carried_thread_count; /* at the start of the epoch */
    /* With --classic, samples are also counted in this histogram. */
    struct classic_histogram *classic;
    struct classic_selector classic_selector;
    struct sample_listener sample_listener; /* optional */
};

void builder_init(struct profile_builder *builder, uint64_t period_ns, uint32_t bucket_bytes);
void builder_deinit(struct profile_builder *builder);

/* Clears the tables, which invalidates every ID. Flush first. */
void builder_begin_epoch(struct profile_builder *builder);
bool builder_needs_new_epoch(const struct profile_builder *builder);

thread_id builder_intern_thread(struct profile_builder *builder, struct recorded_thread *thread);
void builder_rename_thread(struct profile_builder *builder, struct recorded_thread *thread,
                           const char *name, const char *process_name);
void builder_set_process_title(struct profile_builder *builder, struct recorded_thread *thread,
                               const char *title);
location_id builder_intern_location(struct profile_builder *builder, struct recorded_frame frame);
stack_id builder_intern_stack(struct profile_builder *builder, struct recorded_stack stack);

void builder_add_sample(struct profile_builder *builder, struct recorded_thread *thread,
                        uint64_t time_ns, struct recorded_stack stack, zone_id zone);

/* Divides `cpu_ns` among the thread's samples since the previous call. Call it before each flush
 * for every thread that has samples. `unsampled_ns` is attributed to the row `marker`, or to the
 * stack of the latest sample if `marker` is nullptr. */
void builder_attribute_cpu_time(struct profile_builder *builder, struct recorded_thread *thread,
                                uint64_t cpu_ns, uint64_t unsampled_ns, const char *marker);

/* Gives the thread's unattributed samples unequal weights. Each of `weights_ns` applies to
 * `group_size` consecutive samples, and the last to all that remain. */
void builder_set_sample_weights(struct profile_builder *builder, struct recorded_thread *thread,
                                uint32_t group_size, const uint64_t *weights_ns, size_t count);

/* Stores `text` as a note on the entire recording. */
void builder_add_note(struct profile_builder *builder, const char *text);

/* Stores the note "SUMMARY: REASON" on the process `process_name`. A report groups the notes that
 * have the same `reason`. */
void builder_add_process_note(struct profile_builder *builder, enum note_kind kind,
                              const char *process_name, const char *summary, const char *reason);

/* Stores a NOTE_PROCESS note as builder_add_process_note does, and logs the first few. */
void builder_add_warning(struct profile_builder *builder, const char *process_name,
                         const char *summary, const char *reason);

/* Ends the span that began at span_start_ns, and encodes it. */
void builder_flush(struct profile_builder *builder, uint64_t now_ns);

/* Formats the sample count, achieved rate, lost samples, complete stacks and overhead. The caller
 * frees the result. */
char *builder_format_health(const struct profile_builder *builder, bool with_stacks);

#endif
