#include "report/format/weight.h"

#include <math.h>

void listing_add_weight(struct listing *listing, enum metric metric, double weight)
{
    if (metric == METRIC_TIME)
        listing_add_number(listing, weight / 1e9, 3);
    else if (listing->output->style == STYLE_TEXT && !isnan(weight))
        listing_add_text(listing, format_weight(metric, weight).text);
    else
        listing_add_number(listing, round(weight), 0);
}

void json_write_weight(struct json *json, const char *key, enum metric metric, double weight)
{
    json_write_number(json, key, metric == METRIC_TIME ? weight / 1e9 : weight,
                      metric == METRIC_TIME ? 9 : 0);
}
