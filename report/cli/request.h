/* Command-line parsing and --help. */
#ifndef CSAMP_REPORT_CLI_REQUEST_H
#define CSAMP_REPORT_CLI_REQUEST_H

#include "report/views/report.h"

/* `request` keeps pointers into `argv`. */
[[nodiscard]] bool request_parse(struct request *request, int argc, char **argv,
                                 struct error *error);
void request_deinit(struct request *request);
void print_help(FILE *file);

#endif
