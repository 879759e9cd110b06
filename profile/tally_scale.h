/* Adds a multiple of one tally or period to another, for estimates. */
#pragma once

#include "profile/period.h"

/*
 * Every product is rounded up with the same random threshold. That is unbiased, and keeps equal
 * counts equal and a part no larger than its whole.
 */
struct scale {
    double factor, threshold;
};

struct scale scale_by(double factor);
uint64_t scaled(struct scale scale, uint64_t value);

void histogram_add_scaled(struct histogram *into, const struct histogram *from, struct scale scale);

enum tally_part {
    PART_TIME = 1,    /* rows and waits */
    PART_LATENCY = 2, /* and its bands */
    PART_CALLS = 4,   /* and files */
};

/* `parts` is a sum of those, and `counters` has a bit for each enum counter that is wanted. */
void entry_add_scaled(struct period *period, const struct period_entry *entry, struct scale scale,
                      unsigned parts, unsigned counters);

/* Of all that a window has, but its queueing and the commits of each flush. Its slowest are listed
 * once. */
void period_add_scaled(struct period *into, const struct period *from, struct scale scale);
