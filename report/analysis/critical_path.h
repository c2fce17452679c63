/* Finds the thread that a waiting thread waited for, what that thread did meanwhile, and the thread
 * that it waited for in turn. */
#ifndef CSAMP_REPORT_ANALYSIS_CRITICAL_PATH_H
#define CSAMP_REPORT_ANALYSIS_CRITICAL_PATH_H

#include "report/model/model.h"

/* `waiter` waited for `thread` during [from_ns, to_ns), and `thread` released it at `to_ns`. */
struct critical_link {
    thread_id waiter, thread;
    uint64_t from_ns, to_ns;
    bool is_exact; /* false if this link or an earlier one is inferred */
    /* The dominant activity of `thread` during the wait: */
    enum sample_state state;
    string_id system_call; /* for STATE_BLOCKED */
    bool is_sleep;         /* STATE_BLOCKED, and a timer ended the wait */
    id_array stack;        /* function IDs, outermost first; empty if it was not observed */
    function_id function;  /* the innermost of `stack` outside the runtime libraries, or 0 */
};

/* The nearest thread is first. Empty if the thread waited for no other thread of the recording. */
typedef ARRAY(struct critical_link) critical_path;

struct critical_path_query {
    thread_id thread;
    uint64_t from_ns, to_ns;
    /* STATE_BLOCKED explains the longest wait in the range. The other states find a path only if
     * the thread was spinning. */
    enum sample_state state;
    critical_path *path; /* receives the result; must be empty */
};

typedef ARRAY(struct critical_path_query) critical_path_query_array;

/* Answers all `queries` together, since each call can scan the samples. Reorders `queries`, and
 * ignores the model's selection. */
[[nodiscard]] bool critical_path_find(const struct model *model, critical_path_query_array *queries,
                                      struct error *error);
void critical_path_deinit(critical_path *path);

/* Returns text such as "waited 40.1 ms for worker0 (inferred), which slept in stream_asset", or
 * nullptr if `path` is empty. The text is unescaped, and the caller frees it. */
char *critical_path_format(const struct model *model, const critical_path *path);
/* Like critical_path_format, without the durations and the stacks of intermediate threads. */
char *critical_path_format_brief(const struct model *model, const critical_path *path);
/* Returns the thread's name, followed by its TID if the name is ambiguous. The caller frees it. */
char *critical_link_format_thread(const struct model *model, const struct critical_link *link);

#endif
