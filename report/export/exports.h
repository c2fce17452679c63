/* Exporters for other programs' file formats. */
#ifndef CSAMP_REPORT_EXPORT_EXPORTS_H
#define CSAMP_REPORT_EXPORT_EXPORTS_H

#include "report/views/report.h"

report_writer export_folded, export_pprof, export_speedscope, export_perf_script, export_callgrind,
    export_chrome_trace;

#endif
