/* csamp-report's own main, under a name that a fuzzer can call. */
#define main report_main
#include "report/cli/main.c" /* NOLINT(bugprone-suspicious-include) */
