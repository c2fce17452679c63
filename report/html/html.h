/* --format html: one file that contains the page from page/ and the report as JSON. */
#ifndef CSAMP_REPORT_HTML_HTML_H
#define CSAMP_REPORT_HTML_HTML_H

#include "report/views/report.h"

report_writer export_html;

#endif
