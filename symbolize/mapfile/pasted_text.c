#include "symbolize/mapfile/pasted_text.h"

#include "common/base/text.h"

#include <string.h>

/* No replacement is longer than its text. <pre> and <code> are also template arguments, but nm
 * never prints the closing tags, and an opening one precedes the address. */
static const struct replacement {
    const char *text, *decoded;
} replacements[] = {
    {"\u00a0", " "}, {"\u2002", " "}, {"\u2003", " "}, {"\u2007", " "},  {"\u2009", " "},
    {"\u202f", " "}, {"\u3000", " "}, {"\u00ad", ""},  {"\u200b", ""},   {"\u200e", ""},
    {"\u2060", ""},  {"\ufeff", ""},  {"&nbsp;", " "}, {"&#160;", " "},  {"&#xa0;", " "},
    {"&lt;", "<"},   {"&gt;", ">"},   {"&amp;", "&"},  {"&quot;", "\""}, {"&#39;", "'"},
    {"&#x27;", "'"}, {"</pre>", ""},  {"</code>", ""}, {"<br>", " "},    {"<br/>", " "},
    {"<br />", " "}, {"\xa0", " "}, /* the non-breaking space of Latin-1 and UTF-16 */
};

static const struct replacement *find_replacement(const char *text)
{
    bool is_plain = *text != '&' && *text != '<' && (uint8_t)*text < 0x80;
    for (size_t i = 0; !is_plain && i < COUNT_OF(replacements); i++)
        if (text_starts_with(text, replacements[i].text))
            return &replacements[i];
    return nullptr;
}

char *decode_pasted_line(const char *line)
{
    char *decoded = allocate(strlen(line) + 1, 1), *end = decoded;
    while (*line) {
        const struct replacement *replacement = find_replacement(line);
        uint32_t code_point;
        size_t length = replacement ? strlen(replacement->text) : utf8_decode(line, &code_point);
        length = MAX(length, 1);
        size_t decoded_length = replacement ? strlen(replacement->decoded) : length;
        memcpy(end, replacement ? replacement->decoded : line, decoded_length);
        end += decoded_length;
        line += length;
    }
    while (end > decoded && end[-1] == ' ')
        *--end = '\0';
    return decoded;
}
