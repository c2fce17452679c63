#include "sampler/linux/zones/reader_notes.h"

#include "sampler/linux/zones/reader_tree.h"

void add_warning(struct zone_reader *reader, unsigned kind)
{
    if (reader->recording || kind == WARNING_CORRUPT_REGION)
        reader->pending_warnings |= 1U << kind;
    reader->is_corrupt |= kind == WARNING_CORRUPT_REGION;
}

static char *format_warning(const struct zone_reader *reader, unsigned kind)
{
    const struct loaded_zone *zone =
        kind < ZONE_ERROR_COUNT ? get_loaded_zone(reader, LOAD(reader->region->errors[kind].zone))
                                : nullptr;
    const char *name = zone ? string_pool_get(&reader->names, zone->name) : "";
    switch (kind) {
    case ZONE_ERROR_UNMATCHED_END:
        return string_format("unbalanced zones: a CSAMP_ZONE_END() with no begin%s%s%s was ignored",
                             *name ? " within '" : "", name, *name ? "'" : "");
    case ZONE_ERROR_UNMATCHED_BEGIN:
        return string_format("unbalanced zones: '%s' was begun and never ended", name);
    case ZONE_ERROR_OVERFLOW:
        return string_format(
            "zones exceeded the depth limit of %u or the node limit%s%s%s; further calls are "
            "counted under [overflow], with no times",
            MAX_ZONE_DEPTH, *name ? " in '" : "", name, *name ? "'" : "");
    case ZONE_ERROR_UNCOUNTED:
        return string_format("some zones were not counted: there were over %u threads with zones "
                             "at once, or too many names",
                             MAX_ZONE_THREADS);
    case WARNING_CORRUPT_REGION:
        return string_copy(
            "the shared memory of its zones was overwritten; no later zones or frames "
            "are recorded, and the last recorded ones may be wrong");
    case WARNING_FRAMES_LOST:
        return string_copy("some frames were lost, because the frame ring buffer overflowed");
    case WARNING_INTERVALS_LOST:
        return string_copy(
            "some samples have no zone, because the interval ring buffer overflowed; "
            "zone times and counts are complete");
    default:
        return string_format("--calls lists only the first %u calls; the counts are complete",
                             CALL_QUOTA);
    }
}

void record_warnings(struct zone_reader *reader)
{
    for (unsigned kind = 0; kind < ZONE_ERROR_COUNT && !reader->is_corrupt; kind++)
        if (LOAD(reader->region->errors[kind].count))
            add_warning(reader, kind);
    if (reader->warnings_epoch != reader->builder->epoch)
        reader->recorded_warnings = 0;
    reader->warnings_epoch = reader->builder->epoch;
    for (unsigned kind = 0; kind < WARNING_COUNT; kind++) {
        if (!(reader->pending_warnings & ~reader->recorded_warnings & 1U << kind))
            continue;
        AUTO_FREE char *text = format_warning(reader, kind);
        builder_add_process_note(reader->builder,
                                 kind == WARNING_CALL_QUOTA ? NOTE_CALL_LIMIT : NOTE_PROCESS,
                                 reader->process_name, reader->process_name, text);
    }
    reader->recorded_warnings = reader->pending_warnings;
}
