/* Evidence for or against a candidate return address. */
#ifndef CSAMP_SAMPLER_UNWIND_CORE_CALL_SITE_H
#define CSAMP_SAMPLER_UNWIND_CORE_CALL_SITE_H

#include <stdint.h>

/* The kind of instruction that precedes a candidate return address. */
enum call_site : uint8_t {
    CALL_UNCHECKED,
    CALL_ABSENT,
    CALL_TO_FDE, /* a direct call to a function that has an FDE */
    CALL_TO_OTHER,
};

#endif
