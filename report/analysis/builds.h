/* Tracks which builds of each module the runs of a comparison used. A build is identified by its
 * build ID, or else by its file's name, size and modification time. */
#ifndef CSAMP_REPORT_ANALYSIS_BUILDS_H
#define CSAMP_REPORT_ANALYSIS_BUILDS_H

#include "report/analysis/significance.h"
#include "report/model/model.h"

/* The string IDs in these structs refer to build_index.strings. */
struct build_use {
    string_id build, module_name;
    double share; /* total time in the module, as a fraction of the run */
};

struct run_builds {
    const char *path;
    enum side side;
    string_id command;
    ARRAY(struct build_use) uses;
};

/* A zeroed index is empty. */
struct build_index {
    struct string_pool strings;
    ARRAY(struct run_builds) runs; /* in command-line order */
};

/* Adds the run in `model`, whose selection must be applied. `path` must outlive the index. */
void build_index_add_run(struct build_index *index, const struct model *model, const char *path,
                         enum side side);
void build_index_deinit(struct build_index *index);

/* Returns true if the runs so far used more than one build of a module called `module_name`. */
bool build_index_is_rebuilt(const struct build_index *index, const char *module_name);

/* Returns the first name under which the build of `module` occurred, or nullptr if its addresses
 * are not comparable between runs. The run in `model` must have been added. */
const char *build_index_find_stable_name(struct build_index *index, const struct model *model,
                                         module_id module);

/* Returns the command of the first run of `side`, or "" if the profile has none. */
const char *build_index_get_command(const struct build_index *index, enum side side);

/* Fails if two runs of one side are of different builds. */
[[nodiscard]] bool build_index_check_sides(const struct build_index *index, struct error *error);

#endif
