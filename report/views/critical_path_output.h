/* Writes a critical path for --frames, --stalls and the HTML page. */
#ifndef CSAMP_REPORT_VIEWS_CRITICAL_PATH_OUTPUT_H
#define CSAMP_REPORT_VIEWS_CRITICAL_PATH_OUTPUT_H

#include "report/analysis/critical_path.h"
#include "report/format/json.h"

/* Writes the member "waited_for" of the open object. */
void critical_path_write_json(struct json *json, const struct model *model,
                              const critical_path *path);

#endif
