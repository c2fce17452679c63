#include "report/analysis/source.h"

#include "common/base/text.h"

#include <ctype.h>

static constexpr int MAX_LINE_BYTES = 400;
static constexpr int MAX_SOURCE_BYTES = 64 << 20;

/* `number` is 1 for the line at the current position. As in GCC and clang, a line ends with LF,
 * CR LF or CR alone. */
static bool seek_line(FILE *file, uint32_t number)
{
    char block[8192], previous = '\0';
    for (long offset = ftell(file); number > 1 && offset < MAX_SOURCE_BYTES;) {
        size_t size = fread(block, 1, sizeof block, file);
        if (!size)
            return false;
        for (size_t i = 0; i < size; previous = block[i++]) {
            bool starts_line = previous == '\n' || (previous == '\r' && block[i] != '\n');
            if (starts_line && --number == 1)
                return fseek(file, offset + (long)i, SEEK_SET) == 0;
        }
        offset += (long)size;
    }
    return number == 1;
}

char *source_read_line(FILE *file, uint32_t number)
{
    if (!seek_line(file, number))
        return nullptr;
    long line_offset = ftell(file);
    char buffer[MAX_LINE_BYTES], *text = buffer;
    if (!fgets(buffer, sizeof buffer, file) || fseek(file, line_offset, SEEK_SET) != 0)
        return nullptr;
    text += text_skip_bom(text) - text;
    text += strspn(text, " \t");
    for (char *tab = text; (tab = strchr(tab, '\t'));)
        *tab = ' ';
    size_t length = strcspn(text, "\r");
    while (length && isspace((uint8_t)text[length - 1]))
        length--;
    return string_format("%.*s", (int)length, text);
}

char *model_read_source_line(const struct model *model, const struct source_search *search,
                             const struct line_total *line, bool *changed)
{
    if (!line->file)
        return nullptr;
    module_id module = model->profile.functions.items[line->function].module;
    bool is_newer;
    AUTO_FCLOSE FILE *file = model_open_source_file(model, search, module,
                                                    model_get_string(model, line->file), &is_newer);
    char *text = file ? source_read_line(file, line->line) : nullptr;
    *changed |= text && is_newer;
    return text;
}
