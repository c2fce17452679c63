#include "sampler/linux/zones/cost_limit.h"

#include "common/base/minmax.h"

uint64_t cost_bucket_add(struct cost_bucket *bucket, uint64_t time_ns, uint64_t cost_ns)
{
    uint64_t allowed_ns = (time_ns - bucket->updated_ns) / 100 * MAX_COST_PERCENT;
    if (allowed_ns >= bucket->excess_ns)
        *bucket = (struct cost_bucket){.start_ns = time_ns};
    else
        bucket->excess_ns -= allowed_ns;
    bucket->updated_ns = time_ns;
    bucket->event_count++;
    return bucket->excess_ns += cost_ns;
}

double cost_bucket_get_rate_hz(const struct cost_bucket *bucket)
{
    return 1e9 * (double)bucket->event_count /
           (double)MAX(bucket->updated_ns - bucket->start_ns, 1);
}
