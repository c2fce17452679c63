#include "report/analysis/function_match.h"

#include "common/base/text.h"

enum match match_function_name(const struct model *model, function_id function,
                               const char *requested)
{
    const char *name = model_get_function_name(model, function);
    if (strcmp(name, requested) == 0 ||
        strcmp(model_get_function_label(model, function), requested) == 0)
        return MATCH_NAME;
    enum match match = MATCH_NONE;
    for (const char *at = name; *requested && (at = strstr(at, requested)); at++) {
        const char *end = at + strlen(requested);
        /* strchr also matches the terminator of `name`. */
        if ((at == name || strchr(": ", at[-1])) &&
            (strchr("(<", *end) || text_starts_with(end, FOLDED_NAME_SEPARATOR)))
            return MATCH_UNQUALIFIED;
        match = MATCH_PART;
    }
    return match;
}

void find_functions(const struct model *model, const char *requested, ranking *found)
{
    enum match best = MATCH_PART;
    array_for_each(rank, &model->functions) {
        enum match match = match_function_name(model, rank->id, requested);
        if (match > best)
            found->count = 0;
        best = MAX(best, match);
        if (match == best)
            array_push(found, (struct rank){rank->second_weight, rank->weight, rank->id});
    }
    ranking_sort(found);
}
