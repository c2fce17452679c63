#include "sampler/linux/zones/cycle_scale.h"

#include "common/os/os.h"
#include "common/protocol/cycle_counter.h"

constexpr int READ_ATTEMPTS = 3;
/* After this long the rate is accurate to 1e-7, and a system suspend could only make it worse. */
constexpr uint64_t CALIBRATION_NS = NS_PER_SECOND;
constexpr double MAX_DURATION_NS = 1e18;

/* Returns the reading with the smallest spread, because an interrupt may occur between the two
 * clock reads. */
static struct clock_reading read_clocks(void)
{
    struct clock_reading best = {};
    uint64_t best_spread = UINT64_MAX;
    for (int i = 0; i < READ_ATTEMPTS; i++) {
        uint64_t before = read_ticks(), ns = get_monotonic_ns(), spread = read_ticks() - before;
        if (spread <= best_spread) {
            best = (struct clock_reading){before + spread / 2, ns};
            best_spread = spread;
        }
    }
    return best;
}

void cycle_scale_init(struct cycle_scale *scale)
{
    scale->origin = scale->now = read_clocks();
    scale->ns_per_tick = 1;
}

void cycle_scale_update(struct cycle_scale *scale)
{
    bool calibrated = scale->now.ns - scale->origin.ns > CALIBRATION_NS;
    scale->now = read_clocks();
    if (!calibrated && scale->now.ticks > scale->origin.ticks)
        scale->ns_per_tick = (double)(scale->now.ns - scale->origin.ns) /
                             (double)(scale->now.ticks - scale->origin.ticks);
}

uint64_t cycle_scale_convert_duration(const struct cycle_scale *scale, uint64_t ticks)
{
    double ns = (double)ticks * scale->ns_per_tick + 0.5;
    return (uint64_t)MIN(ns, MAX_DURATION_NS);
}

uint64_t cycle_scale_convert_timestamp(const struct cycle_scale *scale, uint64_t tick)
{
    const struct clock_reading *now = &scale->now;
    /* The target keeps running during a poll, so `tick` may be later than `now`. */
    if (tick > now->ticks)
        return now->ns + MIN(cycle_scale_convert_duration(scale, tick - now->ticks), NS_PER_SECOND);
    return now->ns -
           MIN(cycle_scale_convert_duration(scale, now->ticks - tick), now->ns - scale->origin.ns);
}
