/* Finds the program's own function in a stack that ends in an allocator or a standard library. */
#ifndef CSAMP_REPORT_MODEL_LIBRARY_FRAMES_H
#define CSAMP_REPORT_MODEL_LIBRARY_FRAMES_H

#include "report/model/model.h"

/* Returns true if `function` belongs to an allocator, to a well-known wrapper of one, or to the
 * standard library of C, C++ or Rust. */
bool model_is_library_function(const struct model *model, function_id function);

/* Returns, for each recorded stack, its shown stack without the library frames at the innermost
 * end. A stack that has only library frames is unchanged. The caller frees the array. */
stack_id *model_build_site_stacks(struct model *model);

#endif
