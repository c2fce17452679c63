/* Fuzzes every view and export with the raw bytes of a profile of either layout. */
#include "tests/fuzz/reports.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    if (size >= CHOICE_BYTES)
        run_report(data, data + CHOICE_BYTES, size - CHOICE_BYTES);
    return 0;
}
