/* Runs csamp-report in-process on a profile, without opening any path stored in it. */
#ifndef CSAMP_TESTS_FUZZ_REPORTS_H
#define CSAMP_TESTS_FUZZ_REPORTS_H

#include "tests/fuzz/fuzz.h"

/* The input's first bytes choose the view, the format and the selection. */
#define CHOICE_BYTES 4

void run_report(const uint8_t choices[CHOICE_BYTES], const void *bytes, size_t size);

#endif
