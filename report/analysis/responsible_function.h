/* Chooses the function that represents a stack in a one-line summary. */
#ifndef CSAMP_REPORT_ANALYSIS_RESPONSIBLE_FUNCTION_H
#define CSAMP_REPORT_ANALYSIS_RESPONSIBLE_FUNCTION_H

#include "report/model/model.h"

/* Returns true if `function` is part of the C or C++ runtime. */
bool is_runtime_function(const struct model *model, function_id function);

/* Returns the innermost named function of `stack` (outermost first) that is not part of the C or
 * C++ runtime. Without one, returns the innermost function, or 0 for an empty stack. */
function_id find_responsible_function(const struct model *model, const id_array *stack);

#endif
