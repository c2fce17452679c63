/* Function identity and display labels. Internal to model_load. */
#ifndef CSAMP_REPORT_MODEL_FUNCTION_LABELS_H
#define CSAMP_REPORT_MODEL_FUNCTION_LABELS_H

#include "report/model/model.h"

/* Fills `model->canonical_functions`, which maps all copies of a source function to one ID. */
void model_merge_duplicate_functions(struct model *model);

/* Fills `model->labels`. Requires model_merge_duplicate_functions. */
void model_assign_function_labels(struct model *model);

#endif
