/* The summary of --frames: the slow frames, grouped by cause. */
#ifndef CSAMP_REPORT_VIEWS_FRAME_GROUP_LIST_H
#define CSAMP_REPORT_VIEWS_FRAME_GROUP_LIST_H

#include "report/analysis/frame_groups.h"
#include "report/views/views.h"

void print_frame_groups(struct report *report, const slow_frame_array *slow_frames,
                        const frame_group_array *groups);
void write_json_frame_groups(struct report *report, const slow_frame_array *slow_frames,
                             const frame_group_array *groups);

/* Writes the member "cpu_kind", which is null unless the cause is CPU time of a known kind. */
void write_json_cpu_kind(struct json *json, const struct slow_frame *slow_frame);

#endif
