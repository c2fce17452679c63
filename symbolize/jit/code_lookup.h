/* Matches sampled addresses with a runtime's log of generated code, whose entries may overlap. */
#ifndef CSAMP_SYMBOLIZE_JIT_CODE_LOOKUP_H
#define CSAMP_SYMBOLIZE_JIT_CODE_LOOKUP_H

#include "common/base/byte_reader.h"
#include "common/profile/profile.h"

/* One compilation of a function. The readers point into the log. */
struct code_entry {
    uint64_t start, size;
    struct byte_reader name;
    struct byte_reader lines; /* jitdump_line entries; empty if there are none */
    uint64_t lines_start;     /* the address that `lines` has for `start` */
};

struct code_lookup {
    uint64_t address, code_version;
    size_t result_index;
    struct code_entry entry; /* its size is 0 until an entry is found */
    enum code_version_kind entry_kind;
};

typedef ARRAY(struct code_lookup) code_lookups; /* in address order */

/* Offers the next entry of a log, which took effect at `position`, to the lookups that it covers.
 * Each keeps the last entry that precedes its version, or else the first one. An entry from the
 * other kind of log is not replaced. */
void code_lookups_add_entry(code_lookups *lookups, const struct code_entry *entry,
                            enum code_version_kind kind, uint64_t position);

#endif
