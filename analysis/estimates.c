#include "analysis/estimates.h"

#include <math.h>

#include "analysis/measures.h"
#include "base/statistics.h"

#define Z_95 1.96
#define NOTABLE_LATENCY_ERROR 0.05

bool is_estimated(const struct recording *recording)
{
    return recording->facts.polled_ns > 0;
}

bool counts_calls(const struct recording *recording)
{
    return !is_estimated(recording) || recording->facts.windows > 0 ||
           recording->total->items[ITEM_CALL].length;
}

double traced_share(const struct recording *recording)
{
    const struct run_facts *facts = &recording->facts;

    if (!counts_calls(recording))
        return 0;
    if (facts->untraced_ns <= 0)
        return 1;
    /* Polls go on after the last backend has gone, where the duration ends. */
    return fmax(1 - ratio(facts->untraced_ns, MAX(facts->duration_ns, facts->polled_ns)), 0);
}

double polled_share(const struct run_facts *facts)
{
    return fmin(ratio(facts->polled_ns, facts->duration_ns), 1);
}

/* Agresti and Coull's interval, which does not vanish for a row that no poll found. */
double share_error(const struct recording *recording, enum row row)
{
    double samples = (double)MAX(recording->facts.state_samples, 0);
    double share = (row_share(recording->total, row) * samples + 2) / (samples + 4);

    if (!is_estimated(recording))
        return 0;
    return polled_share(&recording->facts) * Z_95 * sqrt(share * (1 - share) / (samples + 4));
}

double largest_share_error(const struct recording *recording)
{
    double largest = 0;

    for (enum row row = 0; row < ROW_COUNT; row++)
        largest = fmax(largest, share_error(recording, row));
    return largest;
}

double count_error(const struct recording *recording)
{
    const struct run_facts *facts = &recording->facts;

    if (!is_estimated(recording))
        return 0;
    return facts->traced_transactions > 0
               ? polled_share(facts) * Z_95 / sqrt((double)facts->traced_transactions)
               : NAN;
}

/* An interval that only repeats the last window is no new sample. */
double latency_error(const struct recording *recording)
{
    g_autoptr(GArray) logs = g_array_new(false, false, sizeof(double));
    uint64_t last_ns = 0;
    double changes = 0, samples;

    if (!is_estimated(recording))
        return 0;
    for (guint i = 0; i < recording->intervals->len; i++) {
        uint64_t median_ns =
            histogram_percentile(&SCOPE_AT(recording->intervals, i)->tally.latency, 0.5);

        if (!median_ns)
            continue;
        g_array_append_vals(logs, &(double){log((double)median_ns)}, 1);
        changes += median_ns != last_ns;
        last_ns = median_ns;
    }
    samples = fmax(changes, fmin((double)recording->facts.windows, logs->len));
    if (samples < 2)
        return NAN;
    return polled_share(&recording->facts) * student_t_quantile(0.975, samples - 1) *
           sqrt(variance_of((const void *)logs->data, logs->len) / samples);
}

char *describe_estimates(const struct recording *recording)
{
    const struct run_facts *facts = &recording->facts;
    GString *text;

    if (!is_estimated(recording))
        return NULL;
    if (!tally_total_ns(recording->total) && facts->brief_transactions <= 0 &&
        facts->uncounted_processes <= 0)
        return g_strdup("Estimated from polls, which found no client's backend.");
    text = g_string_new(NULL);
    g_string_printf(text, "Estimated from %s polls", COUNT(facts->state_samples));
    if (counts_calls(recording))
        g_string_append_printf(text, " and %s traced window%s (%s of the time)",
                               COUNT(facts->windows), plural(facts->windows),
                               SHARE(traced_share(recording)));
    g_string_append_printf(text, ". Shares are within %.1f points",
                           100 * largest_share_error(recording));
    if (!counts_calls(recording))
        g_string_append(text, "; calls, executions and latency are not known");
    else if (facts->traced_transactions > 0)
        g_string_append_printf(text, ", and calls per transaction within %s",
                               PERCENT(count_error(recording)));
    else
        g_string_append(text, "; no transaction ended in a window, so counts of calls are rough");
    if (latency_error(recording) > NOTABLE_LATENCY_ERROR)
        g_string_append_printf(text, "; p50 is within %s", PERCENT(latency_error(recording)));
    if (facts->brief_transactions > 0)
        g_string_append_printf(text,
                               ". %s transaction%s of brief connections, and their WAL, come "
                               "from the server's shared counters.",
                               COUNT(facts->brief_transactions), plural(facts->brief_transactions));
    else
        g_string_append(text, ". Transactions and WAL are counted.");
    if (facts->uncounted_processes > 0)
        g_string_append_printf(
            text,
            " Left out: %s server process%s too brief to be told from autovacuum or other clients.",
            COUNT(facts->uncounted_processes), facts->uncounted_processes == 1 ? "" : "es");
    return g_string_free(text, false);
}
