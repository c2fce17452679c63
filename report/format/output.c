#include "report/format/output.h"

#include "common/base/text.h"
#include "report/format/truncate.h"
#include "report/system/system.h"

#include <errno.h>
#include <stdarg.h>
#include <string.h>

static constexpr int STANDARD_COLUMNS = 80;
static constexpr int MAX_PARAGRAPH_BYTES = 4096;

static bool is_colour_enabled(void)
{
    const char *no_color = getenv("NO_COLOR"), *terminal = getenv("TERM");
    return !(no_color && *no_color) && !(terminal && strcmp(terminal, "dumb") == 0);
}

bool output_init(struct output *output, const char *path, enum output_style style,
                 struct error *error)
{
    *output = (struct output){.style = style};
    if (!path || strcmp(path, "-") == 0 || strcmp(path, "/dev/stdout") == 0) {
        prepare_standard_output();
        output->file = stdout;
    } else if (path_is_stream(path)) {
        output->file = fopen(path, "wb");
        if (!output->file)
            return fail(error, "cannot write %s: %s; choose another path", path, strerror(errno));
    } else {
        if (!atomic_file_init(&output->atomic_file, path, error))
            return false;
        remove_file_on_signal(output->atomic_file.temporary_path);
        output->file = output->atomic_file.file;
    }
    disable_stream_locking(output->file);
    unsigned columns = get_terminal_width(output->file);
    output->terminal = columns != 0;
    if (!output->terminal) {
        static char buffer[1 << 18]; /* a process has one output */
        setvbuf(output->file, buffer, _IOFBF, sizeof buffer);
    }
    output->colour = output->terminal && is_colour_enabled();
    output->columns = MAX(columns, STANDARD_COLUMNS);
    output->json.file = output->file;
    return true;
}

bool output_commit(struct output *output, struct error *error)
{
    if (output->atomic_file.file)
        return atomic_file_commit(&output->atomic_file, error);
    if (fflush(output->file) != 0 || ferror(output->file))
        return fail(error, "cannot write the report: %s; check the free space on the output device",
                    strerror(errno));
    return true;
}

void output_deinit(struct output *output)
{
    if (output->atomic_file.path)
        atomic_file_deinit(&output->atomic_file);
    else if (output->file != stdout)
        fclose_indirect(&output->file);
}

void output_write_coloured(struct output *output, enum colour colour, const char *printable)
{
    static const char *const codes[] = {[COLOUR_BOLD] = "1",
                                        [COLOUR_DIM] = "2",
                                        [COLOUR_RED] = "31",
                                        [COLOUR_GREEN] = "32",
                                        [COLOUR_YELLOW] = "33"};
    if (output->colour && colour != COLOUR_PLAIN)
        fprintf(output->file, "\033[%sm%s\033[0m", codes[colour], printable);
    else
        fputs(printable, output->file);
}

static void write_wrapped_text(struct output *output, enum colour colour, const char *format,
                               va_list arguments)
{
    if (output->style != STYLE_TEXT)
        return;
    char text[MAX_PARAGRAPH_BYTES];
    vsnprintf(text, sizeof text, format, arguments);
    AUTO_FREE char *printable = text_escape(text);
    size_t used = 0;
    for (char *word = printable, *next; word; word = next) {
        next = strchr(word, ' ');
        if (next)
            *next++ = '\0';
        size_t columns = get_display_width(word);
        if (word != printable) {
            bool fits = used + 1 + columns <= output->columns;
            fputs(fits ? " " : "\n  ", output->file);
            used = fits ? used + 1 : 2;
        }
        AUTO_FREE char *truncated = truncate_path(word, output->columns - used);
        output_write_coloured(output, colour, truncated);
        used += get_display_width(truncated);
    }
    fputc('\n', output->file);
}

void output_write_paragraph(struct output *output, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    write_wrapped_text(output, COLOUR_PLAIN, format, arguments);
    va_end(arguments);
}

void output_write_heading(struct output *output, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    write_wrapped_text(output, COLOUR_BOLD, format, arguments);
    va_end(arguments);
}

void output_write_blank_line(struct output *output)
{
    if (output->style == STYLE_TEXT)
        fputc('\n', output->file);
}
