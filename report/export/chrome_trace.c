/* The Trace Event Format of Chrome, which Perfetto reads. Slices on a track must nest, so a
 * thread's frames and zones each have a track of their own, written as another thread. */
#include "common/base/text.h"
#include "common/os/os.h"
#include "report/analysis/wait_links.h"
#include "report/analysis/zones.h"
#include "report/export/exports.h"
#include "report/export/trace_slices.h"

#include <inttypes.h>

/* This many slices are about a gigabyte of JSON. */
constexpr size_t MAX_SLICES = 10'000'000;
/* Added to an ID to make it unique. It is the limit of IDs on Linux. */
constexpr uint64_t ID_STRIDE = 1 << 22;

enum track_kind { TRACK_STACKS, TRACK_ZONES, TRACK_FRAMES, TRACK_KIND_COUNT };

struct trace_thread {
    uint64_t tids[TRACK_KIND_COUNT]; /* valid if `has_track` is set */
    bool has_track[TRACK_KIND_COUNT];
    size_t slice_end; /* the end index of its slices in trace.slices */
};

/* The number of tracks that have used a TID or a PID. */
struct id_use {
    uint64_t id, count;
};

typedef TABLE_KEYED_BEFORE(struct id_use, count) id_use_table;

struct trace {
    const struct model *model;
    struct json *json;
    struct trace_thread *threads; /* by thread_id */
    id_use_table used_tids, used_pids;
    slice_array slices;
    struct frame_times frame_times;
    slow_frame_array slow_frames;
    critical_path links;
};

static void trace_deinit(struct trace *trace)
{
    free(trace->threads);
    table_deinit(&trace->used_tids);
    table_deinit(&trace->used_pids);
    free(trace->slices.items);
    frame_times_deinit(&trace->frame_times);
    slow_frames_deinit(&trace->slow_frames);
    critical_path_deinit(&trace->links);
}

static uint64_t get_trace_pid(const struct trace *trace, thread_id id)
{
    const struct thread *thread = &trace->model->profile.threads.items[id];
    return thread->pid + thread->recording * ID_STRIDE;
}

/* Leaves the event's object open. */
static void begin_event(const struct trace *trace, const char *phase, const char *name,
                        thread_id thread, enum track_kind track)
{
    json_begin_object(trace->json, nullptr);
    json_write_string(trace->json, "ph", phase);
    json_write_string(trace->json, "name", name);
    json_write_count(trace->json, "pid", get_trace_pid(trace, thread));
    json_write_count(trace->json, "tid", trace->threads[thread].tids[track]);
}

/* Ends the event, with one argument unless `value` is nullptr. */
static void end_event(const struct trace *trace, const char *key, const char *value)
{
    if (value) {
        json_begin_object(trace->json, "args");
        json_write_string(trace->json, key, value);
        json_end_object(trace->json);
    }
    json_end_object(trace->json);
}

/* Assigns the track its TID and writes its name, unless that is already done. */
static void declare_track(struct trace *trace, thread_id id, enum track_kind track)
{
    static const char *const suffixes[] = {"", " zones", " frames"};
    const struct thread *thread = &trace->model->profile.threads.items[id];
    if (trace->threads[id].has_track[track])
        return;
    trace->threads[id].has_track[track] = true;
    uint64_t use_count =
        table_intern_row(&trace->used_tids, &(struct id_use){thread->tid, 0})->count++;
    trace->threads[id].tids[track] = thread->tid + use_count * ID_STRIDE;
    AUTO_FREE char *name =
        string_format("%s%s", model_get_thread_name(trace->model, id), suffixes[track]);
    begin_event(trace, "M", "thread_name", id, track);
    end_event(trace, "name", name);
    if (table_intern_row(&trace->used_pids, &(struct id_use){get_trace_pid(trace, id), 0})->count++)
        return;
    begin_event(trace, "M", "process_name", id, track);
    end_event(trace, "name", model_get_string(trace->model, thread->process_name));
}

static void begin_slice(struct trace *trace, const char *category, const char *name,
                        thread_id thread, enum track_kind track, uint64_t from_us, uint64_t to_us)
{
    declare_track(trace, thread, TRACK_STACKS); /* first, so that it gets the real TID */
    declare_track(trace, thread, track);
    begin_event(trace, "X", name, thread, track);
    json_write_string(trace->json, "cat", category);
    json_write_count(trace->json, "ts", from_us);
    json_write_count(trace->json, "dur", to_us - from_us);
}

static void write_slice(struct trace *trace, thread_id thread, const struct slice *slice)
{
    const struct model *model = trace->model;
    AUTO_FREE char *wait_name = nullptr;
    const char *category = "wait", *name = "[queued for a CPU]";
    if (slice->kind == SLICE_CALL) {
        function_id function = model->calls.nodes.items[slice->id].label;
        const char *module = model_get_function_module(model, function);
        category = *module ? module : "marker";
        name = model_get_function_label(model, function);
    } else if (slice->kind == SLICE_ZONE) {
        category = "zone";
        name = get_zone_label(model, slice->id);
    } else if (slice->kind == SLICE_BLOCKED) {
        const char *system_call = model_get_string(model, slice->id);
        wait_name = string_format("[blocked%s%s]", *system_call ? " in " : "", system_call);
        name = wait_name;
    }
    begin_slice(trace, category, name, thread,
                slice->kind == SLICE_ZONE ? TRACK_ZONES : TRACK_STACKS, slice->from_us,
                slice->to_us);
    json_end_object(trace->json);
}

static void write_frame_slices(struct trace *trace)
{
    /* By thread. Rounding can make a frame start before the previous one ends. */
    AUTO_FREE uint64_t *end_us = allocate(trace->model->profile.threads.count, sizeof *end_us);
    size_t slow_index = 0;
    for (uint32_t index = 0; index < trace->frame_times.all.count; index++) {
        const struct timed_frame *frame = &trace->frame_times.all.items[index];
        bool is_slow = slow_index < trace->slow_frames.count &&
                       trace->slow_frames.items[slow_index].frame == index;
        AUTO_FREE char *summary =
            is_slow
                ? slow_frame_format_summary(trace->model, &trace->slow_frames.items[slow_index++])
                : nullptr;
        if (!frame->selected || !frame->duration_ns)
            continue;
        AUTO_FREE char *name =
            string_format("%s %" PRIu32, is_slow ? "Slow frame" : "Frame", index + 1);
        uint64_t from_us = MAX(frame->start_ns / NS_PER_US, end_us[frame->thread]);
        end_us[frame->thread] = MAX(from_us, (frame->start_ns + frame->duration_ns) / NS_PER_US);
        begin_slice(trace, "frame", name, frame->thread, TRACK_FRAMES, from_us,
                    end_us[frame->thread]);
        end_event(trace, "cause", summary);
    }
}

/* A flow event binds to a slice, and a thread may have no sample at that time. Each end therefore
 * gets a slice of zero length. */
static void write_flow_end(struct trace *trace, size_t index, bool is_start)
{
    const struct critical_link *link = &trace->links.items[index];
    thread_id thread = is_start ? link->thread : link->waiter;
    uint64_t time_us = link->to_ns / NS_PER_US;
    AUTO_FREE char *summary = critical_link_format(trace->model, link);
    begin_slice(trace, "critical_path", is_start ? "[wakes]" : "[woken]", thread, TRACK_STACKS,
                time_us, time_us);
    end_event(trace, "waiter", summary);
    begin_event(trace, is_start ? "s" : "f", link->is_exact ? "wake-up" : "inferred wake-up",
                thread, TRACK_STACKS);
    json_write_string(trace->json, "cat", "critical_path");
    json_write_count(trace->json, "ts", time_us);
    json_write_count(trace->json, "id", index + 1);
    if (!is_start)
        json_write_string(trace->json, "bp", "e");
    json_end_object(trace->json);
}

static bool collect_slices(struct trace *trace, struct error *error)
{
    const struct model *model = trace->model;
    thread_span_array *spans = thread_spans_create(model, error);
    if (!spans)
        return false;
    bool fits = true;
    for (thread_id id = 0; fits && id < model->profile.threads.count; id++) {
        fits = append_slices(model, &spans[id], SLICE_CALL, MAX_SLICES, &trace->slices) &&
               append_slices(model, &spans[id], SLICE_ZONE, MAX_SLICES, &trace->slices);
        trace->threads[id].slice_end = trace->slices.count;
    }
    thread_spans_destroy(spans, model);
    return fits || fail(error,
                        "--format chrome needs more than its limit of %zu slices; select "
                        "fewer samples with --thread, --from or --to",
                        MAX_SLICES);
}

bool export_chrome_trace(struct report *report, struct error *error)
{
    struct model *model = &report->model;
    const struct selection *selection = &report->request->selection;
    if (!model->has_clock)
        return fail(error, "--format chrome needs sample times, which a classic profile lacks");
    if (selection->time != TIME_CPU && !model_include_waits(model, selection, error))
        return false;
    CLEANUP(trace_deinit)
    struct trace trace = {.model = model,
                          .json = &report->output.json,
                          .threads = allocate(model->profile.threads.count, sizeof *trace.threads)};
    frame_times_init(&trace.frame_times, model, selection->budget_ns);
    if (!collect_slices(&trace, error) ||
        (trace.frame_times.worst_ns &&
         !analyze_slow_frames(model, &trace.frame_times, &trace.slow_frames, error)) ||
        !collect_wait_links(model, &trace.slow_frames, &trace.links, error))
        return false;

    json_begin_object(trace.json, nullptr);
    json_begin_array(trace.json, "traceEvents");
    size_t index = 0;
    for (thread_id id = 0; id < model->profile.threads.count; id++)
        for (; index < trace.threads[id].slice_end; index++)
            write_slice(&trace, id, &trace.slices.items[index]);
    write_frame_slices(&trace);
    for (size_t i = 0; i < trace.links.count; i++) {
        write_flow_end(&trace, i, true);
        write_flow_end(&trace, i, false);
    }
    json_end_array(trace.json);
    json_end_object(trace.json);
    return true;
}
