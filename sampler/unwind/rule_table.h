/* The rules of one ELF or PE file, shared by all threads. Each call takes the table's lock. */
#ifndef CSAMP_SAMPLER_UNWIND_RULE_TABLE_H
#define CSAMP_SAMPLER_UNWIND_RULE_TABLE_H

#include "common/base/hash_table.h"
#include "common/elf/fde.h"
#include "sampler/unwind/core/call_site.h"
#include "sampler/unwind/heuristic/prologue.h"

#include <pthread.h>

struct rule_list {
    uint64_t key;
    struct stored_rule *first;
};

typedef TABLE_KEYED_BEFORE(struct rule_list, first) rule_lists;

struct fp_offset_entry {
    uint64_t elf_pc;
    struct fp_offset offset;
};

struct unwind_table {
    uint32_t serial; /* unique, so that a cache cannot confuse this table with a later one */
    pthread_mutex_t lock;
    const struct elf_file *file;
    struct code code; /* code.image is nullptr until the first query */
    struct image image;
    struct decode_cache decode_cache;
    struct fde_index index;
    struct code_span entry_span;
    rule_lists by_function; /* the CFI rows that have been used, by FDE start address */
    rule_lists by_pc;       /* the rules that were derived from machine code or from .xdata */
    TABLE_KEYED_BEFORE(struct fp_offset_entry, offset) fp_offsets;
};

/* Returns the number of tables that this process has destroyed. It may wrap around. */
uint32_t table_get_destroyed_count(void);

/* Returns the rule for a frame at `elf_pc`. It is immutable, and is owned by `table`. */
const struct frame_rule *table_get_rule(struct unwind_table *table, uint64_t elf_pc,
                                        bool is_return_address);
/* Returns the rule that the code at `elf_pc` implies, ignoring any FDE. */
const struct frame_rule *table_get_inferred_rule(struct unwind_table *table, uint64_t elf_pc);
enum call_site table_classify_call_site(struct unwind_table *table, uint64_t elf_pc);
/* Returns whether the call before `return_pc` directly targets the function that contains
 * `callee_pc`. */
bool table_is_direct_call(struct unwind_table *table, uint64_t return_pc, uint64_t callee_pc);
struct fp_offset table_get_fp_offset(struct unwind_table *table, uint64_t elf_pc);

#endif
