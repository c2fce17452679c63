#include "sampler/unwind/rule_cache.h"

#include "sampler/unwind/unwind.h"

constexpr unsigned MAX_CACHED_RULES = 16384;
/* Entries of destroyed tables are never used again, and would gradually fill a daemon's cache. */
constexpr unsigned MAX_DESTROYED_TABLES = 64;

struct unwinder *unwinder_create(void)
{
    return allocate(1, sizeof(struct unwinder));
}

void unwinder_destroy(struct unwinder *unwinder)
{
    if (!unwinder)
        return;
    table_deinit(&unwinder->rules);
    generated_code_state_deinit(&unwinder->generated_code);
    free(unwinder);
}

static bool is_short_cfa_slot(struct register_rule register_rule)
{
    return register_rule.kind == REGISTER_LOAD && register_rule.base == BASE_CFA &&
           !register_rule.addend && register_rule.offset < 0 && register_rule.offset >= INT16_MIN;
}

static void set_fast_path(struct cached_rule *entry, struct cpu_info cpu)
{
    const struct frame_rule *rule = entry->rule;
    if (rule->kind == RULE_ROOT && !rule->is_trampoline)
        entry->fast_path = FAST_PATH_ROOT;
    if (rule->kind != RULE_CALL || rule->is_inferred || rule->cfa.kind != REGISTER_OFFSET ||
        (rule->cfa.base != cpu.sp && rule->cfa.base != cpu.fp) ||
        !is_short_cfa_slot(rule->return_address))
        return;
    array_for_each(saved, &rule->saved) {
        if (saved->target == cpu.sp || (saved->target == cpu.fp && !is_short_cfa_slot(*saved)))
            return;
        if (saved->target == cpu.fp)
            entry->fp_offset = (int16_t)saved->offset;
    }
    entry->cfa_offset = rule->cfa.offset;
    entry->return_offset = (int16_t)rule->return_address.offset;
    entry->fast_path = rule->cfa.base == cpu.sp ? FAST_PATH_FROM_SP : FAST_PATH_FROM_FP;
}

uint16_t cache_intern_rule(struct unwinder *unwinder, struct unwind_table *table,
                           struct cached_rule key)
{
    uint32_t index = table_find(&unwinder->rules, &key);
    if (index != NOT_FOUND)
        return index;
    /* The tables keep their rules, so refilling the cache is cheap. */
    if (unwinder->rules.count == MAX_CACHED_RULES ||
        table_get_destroyed_count() - unwinder->destroyed_count_at_reset > MAX_DESTROYED_TABLES) {
        table_deinit(&unwinder->rules);
        unwinder->destroyed_count_at_reset = table_get_destroyed_count();
    }
    key.rule = table_get_rule(table, key.elf_pc, key.table_key & 1);
    set_fast_path(&key, get_cpu_info(table->code.cpu));
    return table_intern(&unwinder->rules, &key);
}
