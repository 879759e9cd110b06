/*
 * Decides how often to poll. Waking costs more than reading, since the caches are cold. So polls
 * come at a longer pause where little would be learnt: each reads many, the load is so fast that
 * polls disturb it and windows must divide it, or no backend has stirred for a while.
 */
#pragma once

#include "tracer/poll/subject.h"

struct cadence {
    uint64_t start_ns;
    unsigned cpus;

    /* When a poll last found each of these. */
    uint64_t churn_ns;   /* a new backend */
    uint64_t stirred_ns; /* a backend at work */
    uint64_t fast_ns;    /* one that sleeps every millisecond, or often for one of a crowd */
    uint64_t slow_ns;    /* one that works at a slower pace */
    uint64_t stuck_ns;   /* one that has been in a statement, or after it, for long */

    /* Whether the short pause would let polls time the transactions: see profile/polled_latency.h.
     */
    bool can_time;
    struct {
        uint64_t since_ns, chained, run_ns; /* chained transactions are those with no pause after */
    } load;
};

/* What a process has done since its last poll. */
struct headway {
    uint32_t switches, transactions;
    uint64_t run_ns;
};

struct cadence cadence_new(uint64_t now_ns, unsigned cpus);

/* The process is one of `active`. */
void cadence_note(struct cadence *cadence, const struct poll_event *poll, struct headway headway,
                  unsigned active);

bool cadence_is_dormant(const struct cadence *cadence, uint64_t now_ns);
bool cadence_is_fast(const struct cadence *cadence, uint64_t now_ns);

/* `reads_all` says that one poll reads every active process. */
uint64_t cadence_mean_pause_ns(const struct cadence *cadence, uint64_t now_ns, bool reads_all,
                               bool has_windows);
