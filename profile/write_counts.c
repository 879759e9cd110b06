#include "profile/write_counts.h"

#include <math.h>

#include "profile/tally_scale.h"
#include "tracer/calls.h"

#define MOST_UNFLUSHED_PERIODS 5 /* after these, the load is taken to make no flushes */
#define RECENCY 0.95             /* what is kept of the earlier windows at each new one */

static bool is_of_kind(const struct item *call, enum call_kind kind)
{
    return call_kind_of(call_number(call->name)) == kind;
}

static uint64_t count_writes(const struct period *period)
{
    uint64_t count = 0;

    PERIOD_FOREACH (clients, period, ENTRY_CLIENTS)
        ITEMS_FOREACH (call, &clients->tally, ITEM_CALL)
            count += is_of_kind(call, CALL_WRITE) ? call->count : 0;
    return count;
}

/* How far `count` in that many transactions is from what the earlier windows would give. */
static double squared_surprise(const struct write_counts *counts, double earlier, double count,
                               double transactions)
{
    return counts->transactions > 0 ? pow(count - earlier / counts->transactions * transactions, 2)
                                    : 0;
}

/* Each variance has a floor: that of calls which come at random, and of one that an edge cuts. */
void write_counts_add_window(struct write_counts *counts, const struct period *window)
{
    double transactions = (double)period_count_clients(window, COUNT_TRANSACTIONS);
    double flushes = (double)period_count_clients(window, COUNT_FLUSHES);
    double others = (double)window->other_writes;

    if (!(transactions > 0))
        return;
    counts->flush_variance = RECENCY * counts->flush_variance + 1 +
                             flushes * fmax(1 - flushes / transactions, 0) +
                             squared_surprise(counts, counts->flushes, flushes, transactions);
    counts->other_variance = RECENCY * counts->other_variance + others +
                             squared_surprise(counts, counts->other_writes, others, transactions);
    counts->windows = RECENCY * counts->windows + 1;
    counts->transactions = RECENCY * counts->transactions + transactions;
    counts->flushes = RECENCY * counts->flushes + flushes;
    counts->other_writes = RECENCY * counts->other_writes + others;
}

static void rescale(struct item *call, struct scale scale)
{
    struct item old = *call;

    *call = (struct item){.name = old.name,
                          .group = old.group,
                          .count = scaled(scale, old.count),
                          .errors = scaled(scale, old.errors),
                          .bytes = scaled(scale, old.bytes),
                          .ns = scaled(scale, old.ns)};
    histogram_add_scaled(&call->durations, &old.durations, scale);
    histogram_clear(&old.durations);
}

static void rescale_calls(struct period *period, enum call_kind kind, struct scale scale)
{
    PERIOD_FOREACH (clients, period, ENTRY_CLIENTS)
        ITEMS_FOREACH (call, &clients->tally, ITEM_CALL)
            if (is_of_kind(call, kind))
                rescale(call, scale);
}

/* Past this factor, writes that no window saw are likelier than a change in flushes. */
static double most_change(const struct write_counts *counts)
{
    return 2 + 4 / fmax(counts->windows, 1);
}

/* There are two estimates, and each is weighted by the inverse of its variance. */
static void correct_flushes(const struct write_counts *counts, struct period *period,
                            double by_windows)
{
    const struct polled_writes *polled = &counts->unflushed;
    double growth = (double)polled->transactions / fmax(counts->transactions, 1);
    double usual = counts->flushes * growth;
    double by_writes =
        (double)polled->writes - (double)polled->pages - counts->other_writes * growth;
    double trust =
        counts->flush_variance / fmax(counts->flush_variance + counts->other_variance, 1);
    struct scale scale;

    if (by_writes >= usual * most_change(counts) || by_writes <= usual / most_change(counts))
        return;
    by_writes = fmin(by_writes, fmax((double)polled->transactions, usual));
    scale = scale_by(1 - trust + trust * by_writes / by_windows);
    rescale_calls(period, CALL_SYNC, scale);
    PERIOD_FOREACH (clients, period, ENTRY_CLIENTS)
        clients->tally.counts[COUNT_FLUSHES] = scaled(scale, clients->tally.counts[COUNT_FLUSHES]);
}

void write_counts_correct(struct write_counts *counts, struct period *period)
{
    struct polled_writes *unflushed = &counts->unflushed;
    uint64_t transactions = period_count_clients(period, COUNT_TRANSACTIONS);
    uint64_t writes = period_sum(period, ENTRY_CLIENTS, METRIC_WRITE_CALLS);
    uint64_t flushes = period_count_clients(period, COUNT_FLUSHES);
    uint64_t estimated = count_writes(period);

    if (period->counts[PERIOD_BRIEF_TRANSACTIONS] * 100 > transactions)
        return;
    counts->owed_writes += writes;
    if (estimated && counts->owed_writes) {
        rescale_calls(period, CALL_WRITE,
                      scale_by((double)counts->owed_writes / (double)estimated));
        counts->owed_writes = 0;
    }
    unflushed->writes += writes;
    unflushed->pages += period_sum(period, ENTRY_CLIENTS, METRIC_PAGE_WRITES);
    unflushed->transactions += transactions;
    if (flushes)
        correct_flushes(counts, period, (double)flushes);
    if (flushes || ++unflushed->periods > MOST_UNFLUSHED_PERIODS)
        *unflushed = (struct polled_writes){0};
}
