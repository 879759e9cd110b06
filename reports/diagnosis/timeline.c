#include "reports/diagnosis/timeline.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "reports/measures.h"

#define DIP_BELOW 0.75   /* of the median */
#define DIP_DEVIATIONS 3 /* beyond what chance does to a count */

struct dip_evidence {
    const struct recording *recording;
    const struct dip *dip;
    const struct tally *during, *usual;
};

static bool slows_commits(enum row row)
{
    return row == ROW_WAL_SYNC || row == ROW_WAL_WAIT;
}

static bool is_shared_resource(enum row row)
{
    return slows_commits(row) || (row != ROW_NONE && row_is_io(row)) || row == ROW_LWLOCK ||
           row == ROW_CPU || row == ROW_CPU_QUEUE;
}

static bool has_fewer_backends(const struct dip_evidence *evidence)
{
    return evidence->dip->row == ROW_NONE;
}

static bool has_lock(const struct dip_evidence *evidence)
{
    return evidence->dip->row == ROW_LOCK;
}

/* One backend makes the segment while others wait, and a forced switch first pads the old one. */
static bool has_new_segment(const struct dip_evidence *evidence)
{
    const struct dip *dip = evidence->dip;

    return dip->row == ROW_WAL_INIT ||
           ((dip->row == ROW_WAL_WAIT || dip->row == ROW_WAL_WRITE) &&
            evidence->during->row_ns[ROW_WAL_INIT] * 10 > dip->end_ns - dip->start_ns);
}

static bool has_checkpoint(const struct dip_evidence *evidence)
{
    const GPtrArray *helpers = evidence->recording->helper_intervals;
    const struct dip *dip = evidence->dip;
    uint64_t busy_ns = 0;

    for (guint i = 0; i < helpers->len; i++) {
        const struct sheet *helper = SHEET_AT(helpers, i);

        if (g_strcmp0(helper->name, "checkpointer") == 0 && helper->start_ns < dip->end_ns &&
            helper->end_ns > dip->start_ns)
            busy_ns += tally_busy_ns(&helper->tally) - helper->tally.row_ns[ROW_SLEEP];
    }
    /* A spread checkpoint is always under way, and mostly asleep. */
    return is_shared_resource(dip->row) && busy_ns * 20 > dip->end_ns - dip->start_ns;
}

static bool has_full_pages(const struct dip_evidence *evidence)
{
    double images = count_per_transaction(evidence->during, COUNT_FULL_PAGE_IMAGES);

    return is_shared_resource(evidence->dip->row) && images >= 0.2 &&
           images > 3 * count_per_transaction(evidence->usual, COUNT_FULL_PAGE_IMAGES);
}

static bool has_stalled_flush(const struct dip_evidence *evidence)
{
    return slows_commits(evidence->dip->row);
}

static bool has_less_demand(const struct dip_evidence *evidence)
{
    return evidence->dip->row == ROW_IDLE;
}

/* The first that holds names the dip. With none, its row does. */
static const struct {
    bool (*holds)(const struct dip_evidence *evidence);
    const char *cause, *words;
} dip_rules[] = {
    {has_fewer_backends, "fewer_backends", "fewer connections"},
    {has_lock, "lock", "a lock"},
    {has_new_segment, "new_wal_segment", "a new WAL segment"},
    {has_checkpoint, "checkpoint", "a checkpoint"},
    {has_full_pages, "full_page_writes", "full-page writes after a checkpoint"},
    {has_stalled_flush, "stalled_flush", "a stalled flush"},
    {has_less_demand, "demand", "the clients sent less"},
};

static double excess_ns(const struct tally *tally, const struct tally *usual, enum row row)
{
    return (double)tally->row_ns[row] -
           row_ns(usual, row) * (double)tally->counts[COUNT_TRANSACTIONS];
}

static void explain_dip(const struct recording *recording, struct dip *dip,
                        const struct tally *during, const struct tally *usual, double median)
{
    double seconds = (double)(dip->end_ns - dip->start_ns) / 1e9, most_ns = 0, all_ns = 0;

    dip->per_second = (double)during->counts[COUNT_TRANSACTIONS] / seconds;
    dip->row = ROW_NONE;
    for (enum row row = 0; row < ROW_COUNT; row++) {
        all_ns += excess_ns(during, usual, row);
        if (row != ROW_TRACER && excess_ns(during, usual, row) > most_ns) {
            most_ns = excess_ns(during, usual, row);
            dip->row = row;
        }
    }
    /* If the rows cost less than half of the missing transactions, backends were missing. */
    if (2 * all_ns <
        (median - dip->per_second) * seconds * per_transaction(usual, tally_total_ns(usual)))
        dip->row = ROW_NONE;
    dip->cause = row_name(dip->row);
    dip->words = row_title(dip->row);
    for (size_t i = G_N_ELEMENTS(dip_rules); i-- > 0;) {
        if (dip_rules[i].holds(&(struct dip_evidence){recording, dip, during, usual})) {
            dip->cause = dip_rules[i].cause;
            dip->words = dip_rules[i].words;
        }
    }
}

static bool is_dip(const struct sheet *interval, double median)
{
    double expected = median * (double)(interval->end_ns - interval->start_ns) / 1e9;
    double count = (double)interval->tally.counts[COUNT_TRANSACTIONS];

    return count < DIP_BELOW * expected && expected - count > DIP_DEVIATIONS * sqrt(expected);
}

static void find_dips(const struct recording *recording, const GPtrArray *intervals,
                      struct timeline *timeline)
{
    struct tally usual = {0}, during = {0};

    for (guint i = 0; i < intervals->len; i++)
        if (!is_dip(SHEET_AT(intervals, i), timeline->median))
            tally_merge(&usual, &SHEET_AT(intervals, i)->tally);
    for (guint i = 0; i < intervals->len; i++) {
        struct dip dip = {.start_ns = SHEET_AT(intervals, i)->start_ns};

        for (; i < intervals->len && is_dip(SHEET_AT(intervals, i), timeline->median); i++) {
            tally_merge(&during, &SHEET_AT(intervals, i)->tally);
            dip.end_ns = SHEET_AT(intervals, i)->end_ns;
        }
        if (dip.end_ns) {
            explain_dip(recording, &dip, &during, &usual, timeline->median);
            g_array_append_val(timeline->dips, dip);
            tally_reset(&during);
        }
    }
    tally_clear(&usual);
    tally_clear(&during);
}

static void account_for_variation(const GPtrArray *intervals, struct timeline *timeline)
{
    struct tally all = {0};
    double variance = 0, mean = 0, squares = 0;

    for (guint i = 0; i < intervals->len; i++) {
        tally_merge(&all, &SHEET_AT(intervals, i)->tally);
        mean += interval_throughput(SHEET_AT(intervals, i)) / intervals->len;
    }
    for (guint i = 0; i < intervals->len; i++) {
        const struct tally *tally = &SHEET_AT(intervals, i)->tally;
        double watched_ns = (double)tally_total_ns(tally), missed = 0;

        squares += pow(interval_throughput(SHEET_AT(intervals, i)) - mean, 2);
        if (!watched_ns)
            continue;
        for (enum row row = 0; row < ROW_COUNT; row++)
            missed += excess_ns(tally, &all, row) / watched_ns;
        for (enum row row = 0; row < ROW_COUNT; row++)
            timeline->accounts[row] += missed * excess_ns(tally, &all, row) / watched_ns;
        variance += missed * missed;
    }
    for (enum row row = 0; row < ROW_COUNT; row++)
        timeline->accounts[row] = variance > 1e-12 ? timeline->accounts[row] / variance : 0;
    timeline->variation = ratio(sqrt(squares / intervals->len), mean);
    tally_clear(&all);
}

static int ascending(const void *left, const void *right)
{
    double a = *(const double *)left, b = *(const double *)right;

    return (a > b) - (a < b);
}

/* The last interval is cut short by the end of the run, which says nothing of the server. */
static GPtrArray *whole_intervals(const struct recording *recording)
{
    const GPtrArray *all = recording->intervals;
    GPtrArray *whole = g_ptr_array_new();

    for (guint i = 0; i < all->len; i++) {
        uint64_t ns = SHEET_AT(all, i)->end_ns - SHEET_AT(all, i)->start_ns;

        if (ns && (i + 1 < all->len || 4 * ns > 3 * (SHEET_AT(all, i)->start_ns / MAX(i, 1))))
            g_ptr_array_add(whole, all->pdata[i]);
    }
    return whole;
}

struct timeline timeline_of(const struct recording *recording)
{
    g_autoptr(GPtrArray) intervals = whole_intervals(recording);
    g_autoptr(GArray) rates = g_array_new(false, false, sizeof(double));
    struct timeline timeline = {
        intervals->len, NAN, NAN, NAN, NAN, {0}, g_array_new(false, false, sizeof(struct dip))};

    if (intervals->len < TIMELINE_FEWEST_INTERVALS || !recording->total->counts[COUNT_TRANSACTIONS])
        return timeline;
    for (guint i = 0; i < intervals->len; i++)
        g_array_append_vals(rates, &(double){interval_throughput(SHEET_AT(intervals, i))}, 1);
    g_array_sort(rates, ascending);
    timeline.low = g_array_index(rates, double, 0);
    timeline.median = g_array_index(rates, double, rates->len / 2);
    timeline.high = g_array_index(rates, double, rates->len - 1);
    account_for_variation(intervals, &timeline);
    find_dips(recording, intervals, &timeline);
    return timeline;
}

void timeline_clear(struct timeline *timeline)
{
    g_array_unref(timeline->dips);
}

enum row timeline_main_row(const struct timeline *timeline)
{
    enum row main_row = ROW_NONE;
    double most = 0;

    for (enum row row = 0; row < ROW_COUNT; row++) {
        if (row != ROW_TRACER && timeline->accounts[row] > most) {
            most = timeline->accounts[row];
            main_row = row;
        }
    }
    return main_row;
}
