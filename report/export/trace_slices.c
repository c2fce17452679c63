#include "report/export/trace_slices.h"

#include "common/os/os.h"

/* Shorter waits are usually not recorded, so a call or zone continues across a shorter gap. */
constexpr uint64_t MIN_SEPARATING_GAP_US = 10'000;

/* Replaces the contents of `path` with the slices that `span` lies in, innermost first. */
static void get_span_path(const struct model *model, const struct thread_span *span,
                          enum slice_kind kind, slice_array *path)
{
    path->count = 0;
    if (kind == SLICE_ZONE) {
        for (zone_id id = span->zone; id; id = model->profile.zones.items[id].parent)
            array_push(path, (struct slice){.kind = SLICE_ZONE, .id = id});
        return;
    }
    if (span->state == STATE_BLOCKED)
        array_push(path, (struct slice){.kind = SLICE_BLOCKED, .id = span->system_call});
    else if (span->state == STATE_RUNQUEUE)
        array_push(path, (struct slice){.kind = SLICE_RUNQUEUE});
    for (node_id id = span->node; id; id = model->calls.nodes.items[id].parent)
        array_push(path, (struct slice){.kind = SLICE_CALL, .id = id});
}

bool append_slices(const struct model *model, const thread_span_array *spans, enum slice_kind kind,
                   size_t max_count, slice_array *slices)
{
    AUTO_ARRAY slice_array path = {};
    AUTO_ARRAY id_array open_slices = {}; /* indexes in `slices`, outermost first */
    array_for_each(span, spans) {
        uint64_t from_us = span->from_ns / NS_PER_US, to_us = span->to_ns / NS_PER_US;
        if (from_us == to_us)
            continue;
        get_span_path(model, span, kind, &path);
        size_t depth = 0;
        for (; depth < MIN(path.count, open_slices.count); depth++) {
            struct slice *open_slice = &slices->items[open_slices.items[depth]];
            const struct slice *required = &path.items[path.count - 1 - depth];
            uint64_t gap_us = from_us - open_slice->to_us;
            if (gap_us >= (required->kind == kind ? MIN_SEPARATING_GAP_US : 1) ||
                open_slice->kind != required->kind || open_slice->id != required->id)
                break;
            open_slice->to_us = to_us;
        }
        open_slices.count = depth;
        if (slices->count + path.count - depth > max_count)
            return false;
        for (size_t i = path.count - depth; i--;) {
            array_push(&open_slices, (uint32_t)slices->count);
            array_push(slices,
                       (struct slice){from_us, to_us, path.items[i].kind, path.items[i].id});
        }
    }
    return true;
}
