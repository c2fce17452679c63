/* The files in page/, embedded at build time and written as one self-contained HTML document. */
#ifndef CSAMP_REPORT_HTML_PAGE_H
#define CSAMP_REPORT_HTML_PAGE_H

#include <stdio.h>

/* Write the parts of the document before and after the report's JSON data. */
void page_write_prologue(FILE *file);
void page_write_epilogue(FILE *file);

#endif
