#include "symbolize/core/map_lines.h"

#include "common/base/string_pool.h"
#include "common/base/text.h"

/* Text has at most this many consecutive zero bytes; a hole in a sparse file has more. */
constexpr size_t MAX_ZERO_BYTES = 3;

static void finish_line(char *line, size_t length, line_visitor *visit, void *context)
{
    while (length && line[length - 1] == ' ')
        length--;
    line[length] = '\0';
    const char *text = text_skip_bom(line);
    if (*text)
        visit(context, text);
}

/* Discarding the bytes 0, 0xfe and 0xff also decodes the UTF-16 that PowerShell's redirection
 * writes. */
void visit_map_lines(FILE *file, uint64_t size, line_visitor *visit, void *context)
{
    AUTO_FREE char *line = allocate(MAX_STRING_BYTES + 1, 1);
    uint8_t block[65536];
    size_t length = 0, zeros = 0, read_size;
    while (zeros <= MAX_ZERO_BYTES &&
           (read_size = fread(block, 1, MIN(size, sizeof block), file))) {
        size -= read_size;
        for (size_t i = 0; i < read_size && zeros <= MAX_ZERO_BYTES; i++) {
            uint8_t byte = block[i];
            zeros = byte ? 0 : zeros + 1;
            if (byte == '\n' || byte == '\r') {
                finish_line(line, length, visit, context);
                length = 0;
            } else if (byte && byte < 0xfe && length < MAX_STRING_BYTES) {
                line[length++] = (char)(byte == '\t' ? ' ' : byte);
            }
        }
    }
    finish_line(line, length, visit, context);
}
