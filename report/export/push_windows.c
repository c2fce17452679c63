#include "report/export/push.h"

bool push_report(struct report *, bool *is_retryable, struct error *error)
{
    *is_retryable = false;
    return fail(error,
                "--push needs libcurl, which is not in the Windows build; write the file with "
                "--format pprof, or push the profile from Linux");
}
