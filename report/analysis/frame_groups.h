/* Groups slow frames by cause. */
#ifndef CSAMP_REPORT_ANALYSIS_FRAME_GROUPS_H
#define CSAMP_REPORT_ANALYSIS_FRAME_GROUPS_H

#include "report/analysis/slow_frame.h"

/* Slow frames that have the same cause and responsible function. */
struct frame_group {
    id_array members;      /* indexes in the slow_frame_array, in time order */
    uint32_t worst_member; /* the index of the frame that lost the most time */
    uint64_t lost_ns;      /* the members' total time beyond that of a typical frame */
    function_id function;  /* 0 if unknown, and for CAUSE_RUNQUEUE */
    thread_id thread;      /* that ran `function` in the worst member */
    size_t thread_count;   /* that ran it in any member */
};

typedef ARRAY(struct frame_group) frame_group_array;

/* Fills the empty array `groups`, by descending `lost_ns`. */
void group_slow_frames(const struct model *model, const struct frame_times *times,
                       const slow_frame_array *slow_frames, frame_group_array *groups);
void frame_groups_deinit(frame_group_array *groups);

/* Returns a summary such as "blocked in read, in load_texture". The caller frees it. */
char *frame_group_format_summary(const struct model *model, const slow_frame_array *slow_frames,
                                 const struct frame_group *group);

#endif
