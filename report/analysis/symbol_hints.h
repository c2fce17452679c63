/* Advice for code that has no name or no source line. */
#ifndef CSAMP_REPORT_ANALYSIS_SYMBOL_HINTS_H
#define CSAMP_REPORT_ANALYSIS_SYMBOL_HINTS_H

#include "report/model/model.h"

/* These return static text with the cause and, if there is one, the remedy. */
const char *model_get_missing_symbol_hint(const struct model *model, module_id module);
const char *model_get_missing_line_hint(const struct model *model, function_id function);

#endif
