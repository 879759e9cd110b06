/*
 * Decides when the next traced window opens, and for how long. Windows come at random times, and as
 * often as the allowance pays for at what the last one cost.
 */
#pragma once

#include <stdint.h>

#include "tracer/windows.h"

struct window_schedule {
    double allowance; /* the share of throughput that may be lost */
    uint64_t start_ns, attached_ns;
    uint64_t settle_ns, length_ns, due_ns; /* of the next */
    double cost_rate; /* the CPU time that the last one cost, for each nanosecond of it */
    bool has_churn;   /* most transactions are those of brief backends */
    double cores;     /* over which that cost is spread */
};

struct window_schedule window_schedule_new(double allowance, uint64_t now_ns);

/* Fits the windows to the load. `busy_backends` is a mean, as `per_second` is of transactions. */
void window_schedule_set_load(struct window_schedule *schedule, double per_second,
                              double busy_backends, double cores);

/* Whether to open one now. */
bool window_schedule_is_due(const struct window_schedule *schedule, uint64_t now_ns);

/* `cost_ns` is the CPU time that it took from the server and from pgtxprof. */
void window_schedule_add(struct window_schedule *schedule, const struct window *window,
                         uint64_t cost_ns);

/* After a window that the allowance does not pay for: the next one waits as long as usual. */
void window_schedule_skip(struct window_schedule *schedule, const struct window *window);
