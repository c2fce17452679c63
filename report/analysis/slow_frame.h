/* Finds the cause of each slow frame by comparing it with the frames within budget. */
#ifndef CSAMP_REPORT_ANALYSIS_SLOW_FRAME_H
#define CSAMP_REPORT_ANALYSIS_SLOW_FRAME_H

#include "report/analysis/critical_path.h"
#include "report/model/frame_times.h"

static constexpr int MAX_GROWN_FUNCTIONS = 5;

enum cause { CAUSE_CPU, CAUSE_LOCK, CAUSE_WAIT, CAUSE_RUNQUEUE, CAUSE_COUNT };

extern const char *const cause_names[CAUSE_COUNT];

/* What the extra time of CAUSE_CPU was used for. CPU_USER for every other cause. */
enum cpu_time_kind { CPU_USER, CPU_KERNEL, CPU_PAGE_FAULTS, CPU_TIME_KIND_COUNT };

extern const char *const cpu_time_kind_names[CPU_TIME_KIND_COUNT];

/* Growth that is spread over many functions is reported once, for their subtree or module. */
enum growth_scope { GROWTH_FUNCTION, GROWTH_SUBTREE, GROWTH_MODULE };

struct grown_function {
    function_id function;         /* the root of a subtree; the hottest function of a module */
    uint64_t self_ns, typical_ns; /* of the entire scope */
    enum growth_scope scope;
    uint32_t function_count; /* in the scope, whose self time grew */
};

/* The heap allocations of a frame's thread during the frame. */
struct frame_allocations {
    bool is_recorded;
    bool is_unusual;  /* `bytes` is far above `typical_bytes` */
    function_id site; /* the function that allocated the most, which is `site_bytes`; or 0 */
    uint64_t bytes, typical_bytes, site_bytes;
    double variance; /* of `bytes`, due to sampling */
};

struct slow_frame {
    uint32_t frame; /* index in frame_times.all */
    enum cause cause;
    enum cpu_time_kind cpu_kind;
    uint64_t spent_ns[CAUSE_COUNT], unobserved_ns; /* they add up to the frame's duration */
    uint64_t sampled_cpu_ns; /* the weight of its samples, which spent_ns[CAUSE_CPU] corrects */
    bool has_usage;          /* the kernel time and the page faults were recorded */
    uint64_t kernel_ns, typical_kernel_ns; /* part of spent_ns[CAUSE_CPU] */
    uint64_t page_faults, typical_page_faults;
    struct frame_allocations allocations;
    uint64_t extra_ns;     /* increase of `cause` over a typical frame */
    id_array stack;        /* function IDs, outermost first; empty if unobserved */
    string_id system_call; /* for CAUSE_LOCK and CAUSE_WAIT */
    thread_id holder;      /* for CAUSE_LOCK, if the mutex records its owner */
    id_array holder_stack;
    critical_path waited_for;
    struct grown_function grown[MAX_GROWN_FUNCTIONS]; /* for CAUSE_CPU; by descending increase */
    size_t grown_count;
};

typedef ARRAY(struct slow_frame) slow_frame_array;

/* Returns true if `waited_for` tells more than `holder` does. */
static inline bool slow_frame_has_critical_path(const struct slow_frame *slow_frame)
{
    return slow_frame->waited_for.count > (slow_frame->holder ? 1U : 0U);
}

/* Analyzes the selected slow frames, in time order. Scans all samples, so --focus and --ignore do
 * not affect the causes. */
[[nodiscard]] bool analyze_slow_frames(const struct model *model, const struct frame_times *times,
                                       slow_frame_array *slow_frames, struct error *error);
void slow_frames_deinit(slow_frame_array *slow_frames);

/* The caller frees each of these strings. */

/* Returns a cause such as "blocked in read". */
char *slow_frame_format_cause(const struct model *model, const struct slow_frame *slow_frame);
/* Returns a summary such as "blocked in read, 31.2 ms more than usual". */
char *slow_frame_format_summary(const struct model *model, const struct slow_frame *slow_frame);
/* Returns the frame's time in each state, and its kernel time and page faults. */
char *slow_frame_format_parts(const struct slow_frame *slow_frame);
/* Returns the name of the function, subtree or module. */
char *grown_function_format_label(const struct model *model, const struct grown_function *grown);

#endif
