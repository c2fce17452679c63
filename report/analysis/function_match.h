/* Finds the function that a user names on the command line. */
#ifndef CSAMP_REPORT_ANALYSIS_FUNCTION_MATCH_H
#define CSAMP_REPORT_ANALYSIS_FUNCTION_MATCH_H

#include "report/model/model.h"

enum match { MATCH_NONE, MATCH_PART, MATCH_UNQUALIFIED, MATCH_NAME };

enum match match_function_name(const struct model *model, function_id function,
                               const char *requested);

/* Fills `found` with the functions that best match `requested`, by total time. */
void find_functions(const struct model *model, const char *requested, ranking *found);

#endif
