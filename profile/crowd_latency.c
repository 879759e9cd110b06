#include "profile/crowd_latency.h"

#include "base/clock.h"
#include "base/counter.h"
#include "profile/tally_scale.h"

/* With fewer backends, or fewer transactions a second, polls and windows time them well enough. */
#define LEAST_BACKENDS 12
#define LEAST_PER_SECOND 250

#define MOST_MISSED_SHARE 0.12
#define WINDOW_PER_REACH 4 /* or it is too short to time the pauses that matter */
#define RECENCY 0.8

/* Sampled transactions are worth more than traced ones, since they are from many more moments. */
#define SAMPLED_WEIGHT 2

/* An identity with shorter pauses than the rest has less than its share of the samples. */
#define LEAST_FAIR_SHARE 0.8

/* A message that starts no transaction renews the time of going idle, and could pass for a stall.
 */
#define LONGEST_PER_MEAN 5

void crowd_latency_clear(struct crowd_latency *self)
{
    histogram_clear(&self->pauses);
}

static void fade(struct histogram *histogram, double factor)
{
    struct histogram whole = *histogram;

    *histogram = (struct histogram){0};
    histogram_add_scaled(histogram, &whole, scale_by(factor));
    histogram_clear(&whole);
}

/* A pause that outlasted the window is taken to be as long as that. */
void crowd_latency_add_window(struct crowd_latency *self, const struct period *window)
{
    uint64_t transactions = period_count_clients(window, COUNT_TRANSACTIONS);

    if (!transactions)
        return;
    self->window_ns = window->end_ns - window->start_ns;
    self->uses = 0;
    fade(&self->pauses, RECENCY);
    histogram_merge(&self->pauses, &window->pauses);
    histogram_add(&self->pauses, self->window_ns, rise(window->pauses.count, transactions));
}

/* A transaction is missed for the part of the reach that is past its pause. */
static uint64_t longest_reach_ns(const struct histogram *pauses, uint64_t window_ns)
{
    double most_missed = MOST_MISSED_SHARE * (double)pauses->count, shorter = 0, shorter_ns = 0;
    double reach_ns = (double)window_ns / WINDOW_PER_REACH;

    HISTOGRAM_FOREACH (bucket, pauses) {
        double count = (double)histogram_bucket_count(pauses, bucket);

        shorter += count;
        shorter_ns += count * (double)histogram_bucket_value(bucket);
        if (shorter > most_missed)
            reach_ns = MIN(reach_ns, shorter_ns / (shorter - most_missed));
    }
    return (uint64_t)reach_ns;
}

/* Samples would miss brief backends. */
static bool wants_samples(const struct period *period)
{
    uint64_t transactions = period_count_clients(period, COUNT_TRANSACTIONS);
    unsigned backends = 0;

    PERIOD_FOREACH (backend, period, ENTRY_BACKEND)
        backends += backend->tally.counts[COUNT_TRANSACTIONS] > 0;
    return backends >= LEAST_BACKENDS &&
           transactions * NS_PER_S > LEAST_PER_SECOND * (period->end_ns - period->start_ns) &&
           (double)period->counts[PERIOD_BRIEF_TRANSACTIONS] <=
               MOST_MISSED_SHARE * (double)transactions;
}

/* A window is worth less each time that it is used again. */
static void mix(struct tally *tally, const struct histogram *sampled,
                const struct histogram *traced, unsigned uses)
{
    uint64_t mean_ns = tally_busy_ns(tally) / MAX(tally->counts[COUNT_TRANSACTIONS], 1);
    uint64_t longest_ns = MAX(traced->max, LONGEST_PER_MEAN * mean_ns),
             count = tally->latency.count;
    double weight = SAMPLED_WEIGHT * (double)sampled->count * uses;
    uint64_t slowest_ns = tally->latency.max;
    struct histogram bounded = {0};

    HISTOGRAM_FOREACH (bucket, sampled)
        histogram_add(&bounded, MIN(histogram_bucket_value(bucket), longest_ns),
                      histogram_bucket_count(sampled, bucket));
    fade(&tally->latency, (double)traced->count / ((double)traced->count + weight));
    if (tally->latency.max < slowest_ns && tally->latency.count < count) /* it may be listed */
        histogram_add(&tally->latency, slowest_ns, 1);
    histogram_add_scaled(&tally->latency, &bounded,
                         scale_by((double)(count - tally->latency.count) / (double)bounded.count));
    histogram_clear(&bounded);
}

static uint64_t count_latencies(const struct period *period)
{
    uint64_t count = 0;

    PERIOD_FOREACH (clients, period, ENTRY_CLIENTS)
        count += clients->tally.latency.count;
    return count;
}

void crowd_latency_complete(struct crowd_latency *self, struct period *period,
                            const struct period *sampled, const struct period *traced)
{
    double rate = (double)count_latencies(sampled) / (double)MAX(count_latencies(period), 1);

    self->uses++;
    PERIOD_FOREACH (clients, period, ENTRY_CLIENTS) {
        const struct period_entry *by_samples = period_clients(sampled, clients->key.identity_id);
        const struct period_entry *by_windows =
            traced ? period_clients(traced, clients->key.identity_id) : NULL;

        if (by_samples && by_windows &&
            (double)by_samples->tally.latency.count >=
                LEAST_FAIR_SHARE * rate * (double)clients->tally.latency.count)
            mix(&clients->tally, &by_samples->tally.latency, &by_windows->tally.latency,
                self->uses);
    }
    self->reach_ns =
        traced && wants_samples(period) ? longest_reach_ns(&self->pauses, self->window_ns) : 0;
}
