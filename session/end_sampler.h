/*
 * Times the transactions that have just ended in a crowd, with no hook. One read of every
 * pg_stat_activity entry shows which backends went idle in the last moments, and each of those
 * still has the start of its transaction. That samples transactions by their end, as a window does,
 * except that it misses one whose backend has already had another message.
 */
#pragma once

#include "session/process_filter.h"

struct end_sampler;

/* All must outlive it. */
struct end_sampler *end_sampler_new(const GPtrArray *servers, const struct process_filter *filter,
                                    struct ledger *ledger);
void end_sampler_free(struct end_sampler *sampler);

/* How many samples should be spread over a pause of this length. The rounding is random. */
unsigned end_sampler_count(const struct end_sampler *sampler, uint64_t pause_ns);

/* Gives the ledger a random part of the transactions that ended in the last `reach_ns`. */
void end_sampler_run(struct end_sampler *sampler, uint64_t reach_ns);
