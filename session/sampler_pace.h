/* Spaces the samples of a sampler at random, so that they take a given share of one CPU. */
#pragma once

#include <glib.h>

#include "base/clock.h"

/*
 * Pauses grow to their full length over this much work, so that a short run has samples too. They
 * grow evenly since a sample is weighted by its pause: a few heavy ones would drown the rest.
 */
#define PACE_RAMP_CPU_NS (80 * NS_PER_MS)
#define PACE_AVERAGED_SAMPLES 16

struct sampler_pace {
    double share;
    double cost_ns; /* a moving average, or a sample's weight would depend on the last one's find */
    uint64_t spent_ns;
};

static inline double pace_mean_pause_ns(const struct sampler_pace *pace)
{
    return pace->cost_ns / pace->share;
}

/* Returns the pause after a sample that began when this thread's CPU clock read `cpu_ns`. */
static inline uint64_t pace_next_pause_ns(struct sampler_pace *pace, uint64_t cpu_ns)
{
    uint64_t cost_ns = clock_read_ns(CLOCK_THREAD_CPUTIME_ID) - cpu_ns;

    pace->cost_ns += ((double)cost_ns - pace->cost_ns) / PACE_AVERAGED_SAMPLES;
    pace->spent_ns = MIN(pace->spent_ns + cost_ns, PACE_RAMP_CPU_NS);
    return (uint64_t)(pace_mean_pause_ns(pace) * (double)pace->spent_ns / PACE_RAMP_CPU_NS *
                      g_random_double_range(0.5, 1.5));
}
