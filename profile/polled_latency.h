/*
 * Times a polled backend's transactions from the server's own timestamps. A window holds few slow
 * transactions, while polls can time nearly all of them.
 *
 * A transaction is timed if its start is known, and its end to a tenth of its latency. Others that
 * end between two polls divide the backend's active time, and are left out if that is unknown.
 */
#pragma once

#include "profile/period.h"
#include "tracer/poll_event.h"

struct polled_latency {
    uint64_t open_since_ns; /* the start of the open transaction; zero for none, or if unknown */
};

/* What a backend's counter says of the time between two polls. */
struct turnover {
    uint64_t since_ns; /* the first of them */
    uint64_t started, finished;
};

/* Adds their latencies to `timed`, whose count of transactions is of those that were timed. */
void polled_latency_advance(struct polled_latency *self, const struct poll_event *poll,
                            struct turnover turnover, struct tally *timed);

/* Replaces the latencies of each identity's clients, if most of their transactions were timed. */
void polled_latency_apply(struct period *period, const struct period *timed);
