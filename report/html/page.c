/* The direct mode of ccache 4.7 ignores the files that #embed reads, and would return a stale
 * object. ccache disables that mode for any file that mentions __TIME__, as this comment does. */
#include "report/html/page.h"

#include "common/base/text.h"

#include <string.h>

/* The lines of page.html that are replaced contain these strings. */
#define STYLE_PLACEHOLDER "href=\"page.css\""
#define DATA_PLACEHOLDER "\"REPORT_DATA\""
#define SCRIPT_PLACEHOLDER "src=\"main.js\""

/* The elements are unsigned because the files contain UTF-8 bytes above 127. */
static const unsigned char page_html[] = {
#embed "page/page.html" suffix(, 0)
};

static const unsigned char page_css[] = {
#embed "page/page.css" suffix(, 0)
};

/* All modules are concatenated into one, so their top-level names must be unique. Only main.js,
 * which is last, may use another module at load time. */
static const unsigned char page_modules[] = {
#embed "page/boxes.js" suffix(, )
#embed "page/chart.js" suffix(, )
#embed "page/code.js" suffix(, )
#embed "page/critical_path.js" suffix(, )
#embed "page/dom.js" suffix(, )
#embed "page/flame.js" suffix(, )
#embed "page/format.js" suffix(, )
#embed "page/frames.js" suffix(, )
#embed "page/functions.js" suffix(, )
#embed "page/heap_track.js" suffix(, )
#embed "page/palette.js" suffix(, )
#embed "page/range.js" suffix(, )
#embed "page/report.js" suffix(, )
#embed "page/search.js" suffix(, )
#embed "page/spans.js" suffix(, )
#embed "page/stack_chart.js" suffix(, )
#embed "page/stack_layout.js" suffix(, )
#embed "page/stack_painter.js" suffix(, )
#embed "page/stalls.js" suffix(, )
#embed "page/state.js" suffix(, )
#embed "page/sums.js" suffix(, )
#embed "page/table.js" suffix(, )
#embed "page/tabs.js" suffix(, )
#embed "page/threads.js" suffix(, )
#embed "page/timeline.js" suffix(, )
#embed "page/tracks.js" suffix(, )
#embed "page/url.js" suffix(, )
#embed "page/viewport.js" suffix(, )
#embed "page/zones.js" suffix(, )
#embed "page/main.js" suffix(, 0)
};

/* Returns the position after the first newline in `text`, or the end of `text` if it has none. */
static const char *skip_line(const char *text)
{
    text += strcspn(text, "\n");
    return *text ? text + 1 : text;
}

/* Writes page.html from `start` up to the line that contains `placeholder`. Returns the start of
 * the line after that one. */
static const char *write_html_before(FILE *file, const char *start, const char *placeholder)
{
    const char *line = strstr(start, placeholder);
    while (line > start && line[-1] != '\n')
        line--;
    fwrite(start, 1, (size_t)(line - start), file);
    return skip_line(line);
}

/* Omits the import declarations, each of which starts a line and ends at the next semicolon. */
static void write_modules(FILE *file)
{
    for (const char *line = (const char *)page_modules, *next; *line; line = next) {
        bool is_import = text_starts_with(line, "import ");
        next = skip_line(is_import ? line + strcspn(line, ";") : line);
        if (!is_import)
            fwrite(line, 1, (size_t)(next - line), file);
    }
}

void page_write_prologue(FILE *file)
{
    const char *rest = write_html_before(file, (const char *)page_html, STYLE_PLACEHOLDER);
    fprintf(file, "<style>\n%s</style>\n", (const char *)page_css);
    write_html_before(file, rest, DATA_PLACEHOLDER);
}

void page_write_epilogue(FILE *file)
{
    const char *rest = skip_line(strstr((const char *)page_html, DATA_PLACEHOLDER));
    rest = write_html_before(file, rest, SCRIPT_PLACEHOLDER);
    fputs("<script type=\"module\">\n", file);
    write_modules(file);
    fprintf(file, "</script>\n%s", rest);
}
