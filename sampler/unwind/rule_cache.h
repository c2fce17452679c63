/* One thread's frame rules, keyed by PC. A walk starts with cold CPU caches, so a typical rule fits
 * in half a cache line, entries are stored in order of first use, and each entry records its last
 * caller, which usually avoids the hash lookup. */
#ifndef CSAMP_SAMPLER_UNWIND_RULE_CACHE_H
#define CSAMP_SAMPLER_UNWIND_RULE_CACHE_H

#include "sampler/unwind/heuristic/fallback.h"
#include "sampler/unwind/rule_table.h"

enum fast_path : uint8_t {
    FAST_PATH_NONE, /* the full rule is needed */
    FAST_PATH_ROOT,
    FAST_PATH_FROM_SP,
    FAST_PATH_FROM_FP,
};

struct cached_rule {
    uint64_t elf_pc;
    uint32_t table_key; /* twice the table's serial, plus 1 for a return address */
    /* Not part of the key: */
    int32_t cfa_offset;
    int16_t return_offset, fp_offset; /* from the CFA; fp_offset is 0 if FP is unchanged */
    uint16_t last_caller_index;
    enum fast_path fast_path;
    enum call_site call_site;
    const struct frame_rule *rule;
};

struct unwinder {
    TABLE_KEYED_BEFORE(struct cached_rule, cfa_offset) rules;
    struct generated_code_state generated_code;
    uint32_t destroyed_count_at_reset; /* the count when `rules` was last cleared */
};

/* Returns the index of the entry for `key`, adding it if needed. An addition may clear the cache.
 */
uint16_t cache_intern_rule(struct unwinder *unwinder, struct unwind_table *table,
                           struct cached_rule key);

/* Returns the entry for `pc`, valid until the next call. *callee_index is the index of the previous
 * frame's entry and is set to this one's; it is only a hint, so any value is safe. */
static inline struct cached_rule *cache_get_rule(struct unwinder *unwinder,
                                                 const struct code_region *region, uint64_t pc,
                                                 bool is_return_address, uint32_t *callee_index)
{
    struct cached_rule key = {.elf_pc = pc - region->bias,
                              .table_key = 2 * region->table->serial + is_return_address};
    if (*callee_index < unwinder->rules.count) {
        uint16_t predicted_index = unwinder->rules.items[*callee_index].last_caller_index;
        struct cached_rule *entry = &unwinder->rules.items[predicted_index];
        if (entry->elf_pc == key.elf_pc && entry->table_key == key.table_key) {
            *callee_index = predicted_index;
            return entry;
        }
    }
    uint16_t index = cache_intern_rule(unwinder, region->table, key);
    if (*callee_index < unwinder->rules.count)
        unwinder->rules.items[*callee_index].last_caller_index = index;
    *callee_index = index;
    return &unwinder->rules.items[index];
}

#endif
