#include "symbolize/core/folded_names.h"

#include "common/base/search.h"
#include "common/base/text.h"
#include "common/profile/profile.h"

/* A large program folds thousands of trivial functions into one. */
constexpr size_t MAX_LISTED_SYMBOLS = 100;

/* Accepts mangled and demangled names of C++ and Rust. */
static bool is_overloadable_name(const char *name)
{
    return text_starts_with(name, "_Z") || text_starts_with(name, "_R") || strpbrk(name, "?(:");
}

/* The symbol table does not distinguish a folded function from an alias of one function. Aliases
 * are a C convention, where they are weak or have a reserved prefix: open64, __libc_malloc. */
static bool is_folded_function(const struct symbol_table *table, const struct symbol *preferred,
                               const struct symbol *other)
{
    if (other->rank < RANK_LOCAL || preferred->rank == RANK_VERBATIM ||
        other->size != preferred->size)
        return false;
    if (is_overloadable_name(other->name))
        return table->may_be_folded || is_overloadable_name(preferred->name);
    bool is_internal_alias = text_starts_with(other->name, "__") ||
                             (*other->name == '_' && text_ends_with(other->name, preferred->name));
    return table->may_be_folded && other->rank != RANK_WEAK && !is_internal_alias;
}

char *format_folded_names(const struct symbol_table *table, const struct symbol *symbol,
                          name_formatter *format_name)
{
    const struct symbol *others = table->shadowed.items;
    size_t first = find_partition_point(i, table->shadowed.count, others[i].start < symbol->start);
    size_t end = find_partition_point(i, table->shadowed.count, others[i].start <= symbol->start);
    char *joined = format_name(symbol->name);
    if (first == end || !*joined)
        return joined;

    /* The variants of a constructor have different symbols and one name. */
    CLEANUP(string_pool_deinit) struct string_pool names = {};
    string_pool_add(&names, joined);
    size_t listed_end = MIN(end, first + MAX_LISTED_SYMBOLS - 1);
    for (size_t i = first; i < listed_end; i++) {
        if (!is_folded_function(table, symbol, &others[i]))
            continue;
        AUTO_FREE char *name = format_name(others[i].name);
        string_pool_add(&names, name);
    }
    if (listed_end < end && names.strings.count > 1) {
        AUTO_FREE char *remainder = string_format("[%zu more]", end - listed_end);
        string_pool_add(&names, remainder);
    }
    for (size_t i = 1; i < names.strings.count; i++) {
        AUTO_FREE char *prefix = joined;
        joined = string_format("%s" FOLDED_NAME_SEPARATOR "%s", prefix, names.strings.items[i]);
    }
    return joined;
}
