/* Warnings about a region, which are recorded as profile notes. */
#ifndef CSAMP_SAMPLER_LINUX_ZONES_READER_NOTES_H
#define CSAMP_SAMPLER_LINUX_ZONES_READER_NOTES_H

#include "sampler/linux/zones/reader.h"

enum zone_warning {
    WARNING_CORRUPT_REGION = ZONE_ERROR_COUNT,
    WARNING_FRAMES_LOST,
    WARNING_INTERVALS_LOST,
    WARNING_CALL_QUOTA,
    WARNING_COUNT,
};

/* `kind` is an enum zone_warning or an enum zone_error. WARNING_CORRUPT_REGION also stops further
 * reading. */
void add_warning(struct zone_reader *reader, unsigned kind);

/* Records each pending warning once per epoch, because earlier epochs may be discarded. */
void record_warnings(struct zone_reader *reader);

#endif
