/* Finds stalls: unbroken stays in a function that is normally brief. */
#ifndef CSAMP_REPORT_ANALYSIS_STALLS_H
#define CSAMP_REPORT_ANALYSIS_STALLS_H

#include "report/analysis/slow_frame.h"
#include "report/analysis/stays.h"

struct stall {
    thread_id thread;
    uint64_t start_ns, duration_ns;
    bool is_ongoing; /* at the end of its recording */
    enum cause cause;
    uint64_t spent_ns[CAUSE_COUNT]; /* excludes unobserved time */
    string_id system_call;          /* for CAUSE_LOCK and CAUSE_WAIT */
    id_array stack;                 /* function IDs, outermost first */
    function_id function;           /* represents `stack` in one line */
    /* The function that is normally brief, and its mean stay. Both are 0 if no brief stay was
     * observed. */
    function_id brief_function;
    uint64_t typical_ns;
    critical_path waited_for;
};

struct stall_list {
    ARRAY(struct stall) listed; /* longest first */
    size_t count;               /* including those beyond the limit */
};

/* Fills the zeroed `stalls` with the `limit` longest stalls that last at least `min_ns` and overlap
 * the model's selection. What is normal is judged from the entire profile. `stays`
 * is zeroed, or has observed the model's scan; this function releases and zeroes it. */
[[nodiscard]] bool find_stalls(const struct model *model, struct stays *stays, uint64_t min_ns,
                               size_t limit, struct stall_list *stalls, struct error *error);
void stall_list_deinit(struct stall_list *stalls);

/* These return unescaped text, which the caller frees. */

/* Returns text such as "blocked in read, in load_page". */
char *stall_format_summary(const struct model *model, const struct stall *stall);
/* Returns the stall's parts and its usual duration, as one sentence. */
char *stall_format_times(const struct model *model, const struct stall *stall);

/* Returns the static text that stands in for an empty list. */
const char *stalls_get_empty_message(const struct selection *selection);

#endif
