/* Classifies the native frames that are an interpreter's internals. Internal to report/model. */
#ifndef CSAMP_REPORT_MODEL_INTERPRETER_FRAMES_H
#define CSAMP_REPORT_MODEL_INTERPRETER_FRAMES_H

#include "report/model/model.h"

enum stack_flags : uint8_t {
    STACK_ENDS_IN_INTERPRETER = 1, /* the innermost frame is internal */
    STACK_HAS_SCRIPT = 2,
};

/* Returns the flags of each recorded stack, which the caller frees. Returns nullptr if the profile
 * has no script frames. */
uint8_t *classify_interpreter_frames(const struct model *model);

#endif
