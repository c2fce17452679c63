/* The x64 unwind tables: the function entries of .pdata, and their records in .xdata. */
#ifndef CSAMP_COMMON_PE_UNWIND_INFO_H
#define CSAMP_COMMON_PE_UNWIND_INFO_H

#include "common/pe/pe_file.h"

constexpr int PE_MAX_CHAIN_LINKS = 32;

/* A RUNTIME_FUNCTION, as stored. */
struct pe_function_entry {
    uint32_t start_rva, end_rva, unwind_info_rva;
};

/* The header, 256 code slots and a parent entry. */
constexpr size_t PE_MAX_UNWIND_INFO_BYTES = 4 + 2 * 256 + sizeof(struct pe_function_entry);

struct pe_unwind_info {
    uint8_t prologue_size;
    uint8_t frame_register;   /* by instruction encoding; 0 if there is none */
    uint8_t frame_offset;     /* its distance in bytes above the stack pointer, when it was set */
    struct byte_reader codes; /* in the reverse order of the prologue */
    bool is_chained;          /* the entry is a part of a function, which `parent` continues */
    struct pe_function_entry parent;
};

/* Returns the entry of the sorted `table` that contains `rva`, or nullptr. */
const struct pe_function_entry *pe_find_function(const struct pe_function_entry *table,
                                                 size_t count, uint64_t rva);

/* Returns false if `bytes` is truncated or has an unknown version. */
[[nodiscard]] bool pe_parse_unwind_info(struct byte_reader bytes, struct pe_unwind_info *info);

#endif
