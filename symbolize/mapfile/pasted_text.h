#ifndef CSAMP_SYMBOLIZE_MAPFILE_PASTED_TEXT_H
#define CSAMP_SYMBOLIZE_MAPFILE_PASTED_TEXT_H

/* Returns `line` without the markup of a web page: non-breaking and zero-width spaces, HTML
 * entities, and the tags around preformatted text. The caller frees it. */
char *decode_pasted_line(const char *line);

#endif
