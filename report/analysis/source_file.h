/* Finds a source file whose recorded path may be remapped, relative or from another machine. */
#ifndef CSAMP_REPORT_ANALYSIS_SOURCE_FILE_H
#define CSAMP_REPORT_ANALYSIS_SOURCE_FILE_H

#include "report/model/model.h"

struct source_search {
    const text_array *directories; /* --source-dir */
    bool may_download;             /* from a debuginfod server, which can take seconds */
};

/* Opens the file that the debug information of `module` calls `path`, or returns nullptr. Sets
 * `*is_newer` to whether it was modified after the recording started. */
[[nodiscard]] FILE *model_open_source_file(const struct model *model,
                                           const struct source_search *search, module_id module,
                                           const char *path, bool *is_newer);

#endif
