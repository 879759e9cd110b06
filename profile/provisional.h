/* What polls have found in the open period, and windows may know better. */
#pragma once

#include "profile/period.h"

struct provisional {
    struct period *short_sleeps; /* as the polls divide them */
    struct period *fleeting;     /* of backends that a window could hold, bar contention */
    struct period *timed;        /* clients' latencies: see profile/polled_latency.h */
    struct period *sampled;      /* likewise: see profile/crowd_latency.h */
    bool has_model;              /* a window can divide the CPU time; until then CPU samples do */
};

static inline struct provisional *provisional_new(void)
{
    return g_memdup2(&(struct provisional){period_new(true), period_new(true), period_new(true),
                                           period_new(true), false},
                     sizeof(struct provisional));
}

static inline void provisional_free(struct provisional *provisional)
{
    if (!provisional)
        return;
    period_free(provisional->short_sleeps);
    period_free(provisional->fleeting);
    period_free(provisional->timed);
    period_free(provisional->sampled);
    g_free(provisional);
}

typedef struct provisional Provisional;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Provisional, provisional_free)
