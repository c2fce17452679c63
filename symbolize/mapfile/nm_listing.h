/* Reads the lines of an nm listing, and rejects the listings that would give wrong names. */
#ifndef CSAMP_SYMBOLIZE_MAPFILE_NM_LISTING_H
#define CSAMP_SYMBOLIZE_MAPFILE_NM_LISTING_H

#include "symbolize/core/symbol_resolver.h"
#include "symbolize/mapfile/nm_line.h"

/* A zeroed listing is empty. */
struct nm_listing {
    char *first_file;      /* nm -A's prefix on the first symbol; nullptr before that symbol */
    char *unreadable_line; /* the first one */
    bool has_first_heading, has_later_heading; /* a line FILE: before and after the first symbol */
    bool has_several_files, has_hex_letter, has_local_code, has_undefined_symbols;
    size_t address_count; /* ignoring consecutive duplicates */
    uint64_t previous_address;
    size_t function_count;
    uint64_t lowest_code_address, lowest_decimal_address; /* valid if function_count is nonzero */
};

void nm_listing_deinit(struct nm_listing *listing);

/* Returns true and fills `symbol` if `line` has a symbol with an address. */
bool nm_listing_read_line(struct nm_listing *listing, const char *line, struct nm_symbol *symbol);

/* Call it for each line that is in no known format. */
void nm_listing_skip_line(struct nm_listing *listing, const char *line);

/* Fails if the listing at `path` cannot name the `buckets` correctly. */
[[nodiscard]] bool nm_listing_validate(const struct nm_listing *listing, const char *path,
                                       const address_array *buckets, struct error *error);

#endif
