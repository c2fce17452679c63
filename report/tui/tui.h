/* --tui. The rest of csamp-report uses the terminal browser and curses only through this header. */
#ifndef CSAMP_REPORT_TUI_TUI_H
#define CSAMP_REPORT_TUI_TUI_H

#include "report/views/report.h"

report_writer run_tui;

#endif
