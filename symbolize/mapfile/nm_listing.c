#include "symbolize/mapfile/nm_listing.h"

#include "common/base/text.h"
#include "common/profile/classic.h"

#include <inttypes.h>

/* The file's headers precede its code. */
constexpr uint64_t MIN_CODE_ADDRESS = 0x100;
/* Fewer than half of all hexadecimal addresses have no letter. */
constexpr size_t MIN_ADDRESSES_TO_DETECT_RADIX = 16;

void nm_listing_deinit(struct nm_listing *listing)
{
    free(listing->first_file);
    free(listing->unreadable_line);
}

/* Returns true if `name` contains a closing tag or a second address. The latter is from objdump, or
 * from lines that were joined. */
static bool has_non_symbol_text(const char *name)
{
    for (const char *space = name; (space = strchr(space, ' ')); space++) {
        size_t digit_count = strspn(space + 1, "0123456789abcdef");
        if ((digit_count == 8 || digit_count == 16) && space[1 + digit_count] == ' ')
            return true;
    }
    return strstr(name, "</");
}

static void record_unreadable_line(struct nm_listing *listing, const char *line)
{
    if (!listing->unreadable_line)
        listing->unreadable_line = string_copy(line);
}

static void record_function(struct nm_listing *listing, const struct nm_symbol *symbol)
{
    if (!listing->function_count++ || symbol->address < listing->lowest_code_address) {
        listing->lowest_code_address = symbol->address;
        listing->lowest_decimal_address = strtoull(symbol->digits.text, nullptr, 10);
    }
    listing->has_local_code |= symbol->type == 't';
}

bool nm_listing_read_line(struct nm_listing *listing, const char *line, struct nm_symbol *symbol)
{
    if (!nm_parse_line(line, !listing->first_file || *listing->first_file, symbol))
        return false;
    AUTO_FREE char *name = string_format("%.*s", (int)symbol->name.length, symbol->name.text);
    if ((!*name && nm_is_code_type(symbol->type)) || has_non_symbol_text(name))
        record_unreadable_line(listing, line);

    AUTO_FREE char *file = string_format("%.*s", (int)symbol->file.length,
                                         symbol->file.length ? symbol->file.text : "");
    if (!listing->first_file)
        listing->first_file = string_copy(file);
    listing->has_several_files |=
        (listing->has_first_heading && listing->has_later_heading) ||
        (*file && *listing->first_file && !text_starts_with(file, listing->first_file));

    listing->has_hex_letter |= strspn(symbol->digits.text, "0123456789") < symbol->digits.length;
    listing->address_count += symbol->address && symbol->address != listing->previous_address;
    listing->previous_address = symbol->address;
    /* llvm-nm's POSIX format gives an undefined weak symbol the address 0. */
    if (symbol->type == 'w' && !symbol->address)
        symbol->type = 'U';
    listing->has_undefined_symbols |= symbol->type == 'U';
    if (nm_is_code_type(symbol->type))
        record_function(listing, symbol);
    return true;
}

void nm_listing_skip_line(struct nm_listing *listing, const char *line)
{
    if (nm_line_resembles_symbol(line))
        record_unreadable_line(listing, line);
    listing->has_undefined_symbols |= strstr(line, " U ") || text_ends_with(line, " U");
    if (text_ends_with(line, ":") && (!strchr(line, ' ') || text_starts_with(line, "Symbols from")))
        *(listing->first_file ? &listing->has_later_heading : &listing->has_first_heading) = true;
}

/* A short excerpt can lack letters by chance, so it is rejected only if the samples precede its
 * functions in hexadecimal, but not in decimal. */
static bool has_other_radix(const struct nm_listing *listing, const address_array *buckets)
{
    uint64_t last_bucket = 0;
    array_for_each(bucket, buckets)
        last_bucket = MAX(last_bucket, *bucket);
    return !listing->has_hex_letter &&
           (listing->address_count >= MIN_ADDRESSES_TO_DETECT_RADIX ||
            (last_bucket < (listing->lowest_code_address & CLASSIC_ADDRESS_MASK) &&
             last_bucket >= listing->lowest_decimal_address));
}

bool nm_listing_validate(const struct nm_listing *listing, const char *path,
                         const address_array *buckets, struct error *error)
{
    if (listing->unreadable_line)
        return fail(error,
                    "%s: cannot read the line '%.100s'; --map requires one ADDRESS TYPE NAME on "
                    "each line, as nm prints it",
                    path, listing->unreadable_line);
    if (!listing->function_count)
        return true;
    if (listing->has_several_files)
        return fail(error, "%s lists several files; run nm on only the program that was sampled",
                    path);
    if (listing->lowest_code_address < MIN_CODE_ADDRESS)
        return fail(error,
                    "%s has a function at %#" PRIx64 ", which is a size or an offset in an object "
                    "file; run nm on the linked program, without --size-sort",
                    path, listing->lowest_code_address);
    if (has_other_radix(listing, buckets))
        return fail(error, "%s has decimal or octal addresses; run nm without -t or --radix", path);
    if (listing->has_undefined_symbols && !listing->has_local_code)
        log_message("%s has no static functions, so their samples can be attributed to others; run "
                    "nm without -g or -D, or add -S",
                    path);
    return true;
}
