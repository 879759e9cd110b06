#include "profile/window_estimator.h"

#include "base/clock.h"
#include "profile/crowd_latency.h"
#include "profile/period_fold.h"
#include "profile/polled_latency.h"
#include "profile/tally_scale.h"
#include "profile/window_rows.h"
#include "profile/write_counts.h"

/* A period with no window of its own is estimated from earlier ones up to this old. */
#define STALE_NS (30 * NS_PER_S)

#define BIT(counter) (1U << (counter))
#define TRACED_COUNTERS                                                                            \
    (BIT(COUNT_ABORTED) | BIT(COUNT_WRITING) | BIT(COUNT_WAITED_COMMITS) |                         \
     BIT(COUNT_UNSEEN_COMMITS) | BIT(COUNT_FLUSHES) | BIT(COUNT_EXECUTIONS) | BIT(COUNT_WRITES) |  \
     BIT(COUNT_PIPELINED) | BIT(COUNT_ROUND_TRIPS))
#define POLLED_COUNTERS                                                                            \
    (BIT(COUNT_TRANSACTIONS) | BIT(COUNT_WAL_BYTES) | BIT(COUNT_WAL_RECORDS) |                     \
     BIT(COUNT_FULL_PAGE_IMAGES))

struct window_estimator {
    struct period *fresh;  /* the windows since the last period; NULL for none */
    struct period *latest; /* the last such sum, or the last that had a transaction */
    uint64_t covered_ns;   /* the time up to which earlier windows stand */
    uint64_t owed;         /* transactions of earlier periods, which had no window to go by */
    bool were_rare;        /* in the last period */
    struct write_counts writes;
    struct crowd_latency latency;
};

struct window_estimator *window_estimator_new(uint64_t start_ns)
{
    return g_memdup2(&(struct window_estimator){.covered_ns = start_ns},
                     sizeof(struct window_estimator));
}

void window_estimator_free(struct window_estimator *estimator)
{
    if (!estimator)
        return;
    period_free(estimator->fresh);
    period_free(estimator->latest);
    crowd_latency_clear(&estimator->latency);
    g_free(estimator);
}

void window_estimator_add(struct window_estimator *estimator, struct period *window)
{
    write_counts_add_window(&estimator->writes, window);
    crowd_latency_add_window(&estimator->latency, window);
    if (estimator->fresh) {
        period_merge(estimator->fresh, window);
        period_free(window);
    } else {
        estimator->fresh = window;
    }
}

/* An earlier window says nothing of clients that have since stopped. */
static bool applies(const struct period *period, const struct period_entry *traced)
{
    const struct period_entry *clients = period_clients(period, traced->key.identity_id);

    return traced->subject.type == ENTRY_HELPER ||
           (clients &&
            (tally_busy_ns(&clients->tally) || clients->tally.counts[COUNT_TRANSACTIONS]));
}

/* A transaction that began before its window is of the kind with no statement. */
static bool is_cut(const struct period_entry *kind)
{
    return !kind->subject.kind || !kind->subject.kind->statements.length;
}

static uint64_t count_transactions(const struct period *period, const struct period *traced,
                                   enum entry_type type)
{
    uint64_t count = 0;

    PERIOD_FOREACH (entry, traced, type)
        if (applies(period, entry) && !(type == ENTRY_KIND && is_cut(entry)))
            count += entry->tally.counts[COUNT_TRANSACTIONS];
    return count;
}

static void add_entries(struct period *period, const struct period *traced, enum entry_type type,
                        struct scale scale, unsigned parts, unsigned counters)
{
    PERIOD_FOREACH (entry, traced, type) {
        if (applies(period, entry) && !(type == ENTRY_KIND && is_cut(entry)))
            entry_add_scaled(period, entry, scale, parts, counters);
    }
}

/* A window can hold more than its share of one identity's aborts. */
static void bound_aborts(struct period *period)
{
    PERIOD_FOREACH (clients, period, ENTRY_CLIENTS)
        clients->tally.counts[COUNT_ABORTED] =
            MIN(clients->tally.counts[COUNT_ABORTED], clients->tally.counts[COUNT_TRANSACTIONS]);
}

static void add_counts(struct period *period, const struct period *traced, double factor)
{
    struct scale scale = scale_by(factor);
    uint64_t whole = count_transactions(period, traced, ENTRY_KIND);
    uint64_t all = count_transactions(period, traced, ENTRY_CLIENTS);

    add_entries(period, traced, ENTRY_CLIENTS, scale, PART_LATENCY | PART_CALLS, TRACED_COUNTERS);
    add_entries(period, traced, ENTRY_HELPER, scale, PART_CALLS, BIT(COUNT_FLUSHES));
    add_entries(period, traced, ENTRY_STATEMENT, scale, PART_CALLS,
                TRACED_COUNTERS | POLLED_COUNTERS);
    add_entries(period, traced, ENTRY_KIND, scale_by(factor * (double)all / (double)MAX(whole, 1)),
                PART_TIME | PART_LATENCY | PART_CALLS, TRACED_COUNTERS | POLLED_COUNTERS);
    histogram_add_scaled(&period->commits_per_flush, &traced->commits_per_flush, scale);
    histogram_add_scaled(&period->flush_ns, &traced->flush_ns, scale);
}

/* What the windows saw stands for itself here. The polls have listed any that were slow. */
static void add_evidence(struct period *period, const struct period *fresh)
{
    PERIOD_FOREACH (clients, fresh, ENTRY_CLIENTS) {
        for (guint i = 0; applies(period, clients) && clients->slowest && i < clients->slowest->len;
             i++) {
            const struct transaction *slow =
                &g_array_index(clients->slowest, struct transaction, i);

            if (slow->latency_ns < SLOW_NS)
                period_add_slow(period, period_clients(period, clients->key.identity_id), slow,
                                slow->steps);
        }
    }
    for (enum period_count count = 0; count < PERIOD_COUNT_COUNT; count++)
        period->counts[count] += fresh->counts[count];
}

static double by_time(const struct period *traced, uint64_t ns)
{
    return (double)ns / (double)MAX(traced->counts[PERIOD_TRACED_NS], 1);
}

/* Returns the factor, or zero if there is no window to go by. */
static double scale_by_transactions(struct window_estimator *estimator, struct period *period,
                                    uint64_t transactions)
{
    const struct period *traced = estimator->latest;
    uint64_t count = traced ? count_transactions(period, traced, ENTRY_CLIENTS) : 0;

    estimator->owed += transactions;
    if (!count)
        return 0;
    add_counts(period, traced, (double)estimator->owed / (double)count);
    estimator->owed = 0;
    return (double)transactions / (double)count;
}

bool window_estimator_has_model(const struct window_estimator *estimator)
{
    return estimator->latest ||
           (estimator->fresh && period_count_clients(estimator->fresh, COUNT_TRANSACTIONS));
}

uint64_t window_estimator_reach_ns(const struct window_estimator *estimator)
{
    return estimator->latency.reach_ns;
}

void window_estimator_complete(struct window_estimator *estimator, struct period *period,
                               const struct provisional *provisional)
{
    g_autoptr(Period) fresh = g_steal_pointer(&estimator->fresh);
    uint64_t length_ns = period->end_ns - period->start_ns;
    uint64_t transactions = count_transactions(period, period, ENTRY_CLIENTS);
    bool are_rare = transactions * NS_PER_S < RARE_TRANSACTIONS * length_ns;
    double factor = 0;

    if (fresh) {
        add_evidence(period, fresh);
        if (are_rare)
            add_counts(period, fresh,
                       by_time(fresh, fresh->end_ns - MIN(estimator->covered_ns, fresh->start_ns)));
        estimator->covered_ns = MAX(estimator->covered_ns, fresh->end_ns);
    }
    if (estimator->latest && estimator->latest->end_ns + STALE_NS < period->end_ns)
        g_clear_pointer(&estimator->latest, period_free);
    if (fresh && (are_rare || count_transactions(period, fresh, ENTRY_CLIENTS))) {
        period_free(estimator->latest);
        estimator->latest = g_steal_pointer(&fresh);
    }
    if (!are_rare) {
        factor = scale_by_transactions(estimator, period, transactions);
        estimator->covered_ns = period->end_ns;
    } else if (estimator->owed && !estimator->were_rare) { /* a later one may be of other work */
        scale_by_transactions(estimator, period, 0);
    }
    estimator->were_rare = are_rare;
    bound_aborts(period);
    crowd_latency_complete(&estimator->latency, period, provisional->sampled, estimator->latest);
    polled_latency_apply(period, provisional->timed);
    write_counts_correct(&estimator->writes, period);
    window_rows_add_sleeps(period, provisional->short_sleeps, estimator->latest);
    if (estimator->latest && provisional->has_model)
        window_rows_divide_cpu(period, estimator->latest,
                               MAX(factor, by_time(estimator->latest, length_ns)));
    window_rows_add_lives(period, provisional->fleeting, estimator->latest);
    if (estimator->latest)
        window_rows_move_commits(period, estimator->latest);
}
