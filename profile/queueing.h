/*
 * Divides the time that a window's backends queued for a CPU between their calls to clients and the
 * rest. The queueing after a sleep is seen only if the sleep began in the window, which favours
 * short ones, so each of the others is taken to have queued like those of its kind.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#define LEAST_SEEN_WAKES 8

struct wakes {
    uint64_t seen, unseen;
    uint64_t queue_ns; /* after those that were seen */
};

struct queueing {
    uint64_t idle_ns; /* in calls to clients */
    struct wakes idle_wakes, active_wakes;
};

static inline void wakes_add(struct wakes *wakes, bool is_seen, uint64_t queue_ns)
{
    wakes->seen += is_seen;
    wakes->unseen += !is_seen;
    wakes->queue_ns += queue_ns;
}

static inline double wakes_unseen_queue_ns(const struct wakes *wakes)
{
    return wakes->seen >= LEAST_SEEN_WAKES
               ? (double)wakes->queue_ns * (double)wakes->unseen / (double)wakes->seen
               : 0;
}
