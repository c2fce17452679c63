#include "symbolize/mapfile/nm_line.h"

#include "common/base/text.h"

#include <ctype.h>
#include <string.h>

#define HEX_DIGITS "0123456789abcdefABCDEF"
constexpr size_t MIN_ADDRESS_DIGITS = 4;
constexpr size_t MIN_PADDED_DIGITS = 8; /* nm pads an address to 8 or 16 digits */

bool nm_is_code_type(char type)
{
    return type && strchr("TtWwi", type);
}

static struct text_span make_trimmed_span(const char *start, const char *end)
{
    while (start < end && *start == ' ')
        start++;
    while (end > start && end[-1] == ' ')
        end--;
    return (struct text_span){start, (size_t)(end - start)};
}

static const char *get_span_end(struct text_span span)
{
    return span.text + span.length;
}

static struct text_span get_next_word(const char *text)
{
    text += strspn(text, " ");
    return (struct text_span){text, strcspn(text, " ")};
}

/* Removes the text after the last `separator` from `span`, and returns that text. */
static struct text_span pop_last_field(struct text_span *span, char separator)
{
    const char *end = get_span_end(*span), *start = end;
    while (start > span->text && start[-1] != separator)
        start--;
    *span = make_trimmed_span(span->text, start - (start > span->text));
    return make_trimmed_span(start, end);
}

static bool is_hex_number(struct text_span span)
{
    return span.length && strspn(span.text, HEX_DIGITS) == span.length;
}

static bool is_type(struct text_span span)
{
    return span.length == 1 && (isalpha((uint8_t)*span.text) || strchr("?-", *span.text));
}

/* `nm -l` appends FILE:LINE. Colons in a C++ name occur only in pairs. */
static struct text_span remove_source_location(const char *text)
{
    const char *colon = strrchr(text, ':'), *space = strchr(text, ' ');
    if (!colon || !space || space > colon || colon[-1] == ':' ||
        colon[1 + strspn(colon + 1, "0123456789?")])
        return make_trimmed_span(text, text + strlen(text));
    const char *path = strstr(text, " /");
    for (space = colon; !path && *space != ' ';)
        space--;
    return make_trimmed_span(text, path ? path : space);
}

/* [SIZE] TYPE NAME [FILE:LINE], after the address `digits`. */
static bool parse_bsd_fields(struct text_span digits, struct nm_symbol *symbol)
{
    struct text_span size = get_next_word(get_span_end(digits)), type = size;
    if (!is_type(type)) {
        size.text += text_starts_with(size.text, "0x") ? 2 : 0;
        size.length = strcspn(size.text, " ");
        /* Otherwise `digits` is a line number. */
        if (!is_hex_number(size) || size.length > digits.length)
            return false;
        type = get_next_word(get_span_end(size));
    }
    if (!is_type(type))
        return false;
    *symbol = (struct nm_symbol){
        .name = remove_source_location(get_next_word(get_span_end(type)).text),
        .digits = digits,
        /* `go tool nm -size` prints a shorter, decimal size. */
        .size = size.length == digits.length ? strtoull(size.text, nullptr, 16) : 0,
        .type = *type.text};
    /* lld's alignment column and GNU ld's assignments also follow a single letter. */
    return *type.text == '-' ||
           (!isdigit((uint8_t)*symbol->name.text) && *symbol->name.text != '=');
}

/* [PREFIX] ADDRESS [SIZE] TYPE NAME. PREFIX is nm -A's FILE:, a line number or a quotation mark. */
static bool parse_bsd_line(const char *line, struct nm_symbol *symbol)
{
    const char *first = get_next_word(line).text;
    first += text_starts_with(first, "0x") || text_starts_with(first, "0X") ? 2 : 0;
    for (const char *cursor = first; *cursor;) {
        struct text_span digits = {cursor, strspn(cursor, HEX_DIGITS)};
        if (digits.length >= (cursor == first ? MIN_ADDRESS_DIGITS : MIN_PADDED_DIGITS) &&
            *get_span_end(digits) == ' ' && parse_bsd_fields(digits, symbol)) {
            struct text_span prefix = make_trimmed_span(line, cursor);
            bool is_file = prefix.length > strspn(prefix.text, "0123456789:") &&
                           get_span_end(prefix)[-1] == ':';
            symbol->file = is_file ? prefix : (struct text_span){};
            return true;
        }
        while (isalnum((uint8_t)*cursor))
            cursor++;
        cursor += *cursor != '\0';
    }
    return false;
}

/* NAME TYPE ADDRESS [SIZE] [FILE:LINE] */
static bool parse_posix_line(const char *line, struct nm_symbol *symbol)
{
    struct text_span rest = remove_source_location(get_next_word(line).text);
    struct text_span digits = pop_last_field(&rest, ' '), type = pop_last_field(&rest, ' ');
    uint64_t size = 0;
    if (!is_type(type) && is_hex_number(digits)) {
        size = strtoull(digits.text, nullptr, 16);
        digits = type;
        type = pop_last_field(&rest, ' ');
    }
    *symbol = (struct nm_symbol){.name = rest, .digits = digits, .size = size, .type = *type.text};
    return is_hex_number(digits) && is_type(type) && rest.length && !isdigit((uint8_t)*rest.text);
}

/* NAME|ADDRESS|TYPE|KIND|SIZE|LINE|SECTION, where NAME can contain `operator|`. */
static bool parse_sysv_line(const char *line, struct nm_symbol *symbol)
{
    enum { ADDRESS, TYPE, KIND, SIZE, LINE, SECTION, FIELD_COUNT };
    struct text_span rest = make_trimmed_span(line, line + strlen(line)), fields[FIELD_COUNT];
    for (size_t i = FIELD_COUNT; i--;)
        fields[i] = pop_last_field(&rest, '|');
    if (!is_hex_number(fields[ADDRESS]) || !is_type(fields[TYPE]))
        return false;
    *symbol = (struct nm_symbol){
        .name = rest,
        .digits = fields[ADDRESS],
        .size = is_hex_number(fields[SIZE]) ? strtoull(fields[SIZE].text, nullptr, 16) : 0,
        .type = *fields[TYPE].text};
    return true;
}

/* Moves the text up to the last single colon from the name of `symbol` to its file. */
static void split_file_prefix(struct nm_symbol *symbol)
{
    const char *start = symbol->name.text, *end = get_span_end(symbol->name);
    for (const char *cursor = start;
         cursor < end && !strchr("(<", *cursor) && !text_starts_with(cursor, "[abi:"); cursor++) {
        if (text_starts_with(cursor, "::"))
            return;
        if (*cursor == ':') {
            symbol->file = make_trimmed_span(start, cursor + 1);
            symbol->name = make_trimmed_span(cursor + 1, end);
        }
    }
}

bool nm_parse_line(const char *line, bool may_have_file, struct nm_symbol *symbol)
{
    if (!parse_bsd_line(line, symbol)) {
        if (!parse_sysv_line(line, symbol) && !parse_posix_line(line, symbol))
            return false;
        if (may_have_file)
            split_file_prefix(symbol);
    }
    symbol->address = strtoull(symbol->digits.text, nullptr, 16);
    return true;
}

bool nm_line_resembles_symbol(const char *line)
{
    bool follows_number = false, follows_type = false, is_first_word = true;
    for (const char *cursor = line; *cursor; cursor += *cursor != '\0') {
        struct text_span word = {cursor, 0};
        for (; isalnum((uint8_t)*cursor) || *cursor == '_'; cursor++)
            word.length++;
        if (!word.length)
            continue;
        bool is_number = word.length >= MIN_ADDRESS_DIGITS && is_hex_number(word);
        bool is_code_type = word.length == 1 && strchr("TtW", *word.text);
        if ((is_number && (follows_type || (is_first_word && word.length >= MIN_PADDED_DIGITS))) ||
            (is_code_type && follows_number))
            return true;
        follows_number = is_number;
        follows_type = is_code_type;
        is_first_word = false;
    }
    return false;
}
