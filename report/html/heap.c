/* The page's JSON data for the heap. */
#include "report/html/page_data.h"
#include "report/model/memory_samples.h"

/* A few for each pixel, so that the chart can be zoomed. */
constexpr uint64_t MAX_HISTORY_INTERVALS = 8000;

static void write_point(struct json *json, const struct heap_point *point)
{
    json_write_count(json, nullptr, point->time_ns);
    json_write_count(json, nullptr, point->bytes);
}

/* Writes the highest and the last point of each interval, in the recording that has the peak. */
static void write_history(struct json *json, const struct model *model, const heap_history *history)
{
    uint64_t interval_ns = model->duration_ns / MAX_HISTORY_INTERVALS + 1;
    const struct heap_point *highest = nullptr;
    json_begin_array(json, "history");
    array_for_each(point, history) {
        if (point->recording != model->memory.peak.recording)
            continue;
        if (!highest || point->bytes >= highest->bytes)
            highest = point;
        if (point != &array_get_last(history) && point[1].recording == point->recording &&
            point[1].time_ns / interval_ns == point->time_ns / interval_ns)
            continue;
        write_point(json, highest);
        if (highest != point)
            write_point(json, point);
        highest = nullptr;
    }
    json_end_array(json);
}

void write_page_heap(struct json *json, const struct model *model)
{
    AUTO_ARRAY heap_history history = {};
    model_collect_heap_history(model, &history);
    json_begin_object(json, "heap");
    json_write_count(json, "allocated", model->memory.heap_bytes[METRIC_ALLOCATED]);
    json_write_count(json, "live", model->memory.heap_bytes[METRIC_LIVE]);
    json_write_count(json, "peak", model->memory.heap_bytes[METRIC_PEAK]);
    json_write_count(json, "peakTime", model->memory.peak.time_ns);
    write_history(json, model, &history);
    json_end_object(json);
}
