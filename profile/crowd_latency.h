/*
 * The latency of many backends swings as they convoy, and windows see too few moments of it.
 * Samples add more: see session/end_sampler.h. They miss a transaction once its backend has had
 * another message, so the pauses that windows trace decide how far back they may look.
 */
#pragma once

#include "profile/period.h"

/* A zeroed one knows of no window. */
struct crowd_latency {
    struct histogram pauses; /* in recent windows */
    uint64_t window_ns;      /* the length of the last */
    unsigned uses;           /* the periods that have been completed since then */
    uint64_t reach_ns;       /* how far back samples may look; zero for none */
};

void crowd_latency_clear(struct crowd_latency *self);

/* Learns from what a window traced. */
void crowd_latency_add_window(struct crowd_latency *self, const struct period *window);

/*
 * Mixes the latencies that were `sampled` into the period's, which were scaled from `traced`, and
 * sets the reach for the next period.
 */
void crowd_latency_complete(struct crowd_latency *self, struct period *period,
                            const struct period *sampled, const struct period *traced);
