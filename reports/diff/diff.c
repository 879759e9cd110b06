#include "reports/diff/diff.h"

#include <math.h>

#include "base/clock.h"
#include "reports/diff/demand.h"
#include "reports/diff/warnings.h"
#include "reports/measures.h"

static void say_speeds(GString *says, const struct diff *diff)
{
    double before = side_speed(diff->before, diff->measure);
    double after = side_speed(diff->after, diff->measure);

    if (diff->measure == MEASURE_THROUGHPUT)
        g_string_append_printf(says, "throughput went from %s/s to %s/s.", AMOUNT(before),
                               AMOUNT(after));
    else
        g_string_append_printf(says, "busy time a transaction went from %s to %s.",
                               TIME(NS_PER_S / before), TIME(NS_PER_S / after));
}

static void say_leading_row(GString *says, const GArray *rows)
{
    const struct change *row = rows->len ? CHANGE_AT(rows, 0) : NULL;

    if (row)
        g_string_append_printf(says, " The largest change is in %s (%s): %s %s a transaction.",
                               row->name, row_activity(row_named(row->name)),
                               TIME(fabs(row->delta_ns)), row->delta_ns > 0 ? "more" : "less");
}

static char *summary_of(const struct diff *diff)
{
    const struct comparison *speed = &diff->speed.comparison;
    GString *says = g_string_new(NULL);

    if (isnan(speed->low))
        g_string_append(says, "Inconclusive: ");
    else if (!speed->significant)
        g_string_append(says, "No significant change: ");
    else if (speed->ratio >= 2 || speed->ratio <= 0.5)
        g_string_printf(says, "%s times %s: ", AMOUNT(fmax(speed->ratio, 1 / speed->ratio)),
                        speed->ratio > 1 ? "as fast" : "as slow");
    else
        g_string_printf(says, "%s %s: ", SHARE(fabs(speed->ratio - 1)),
                        speed->ratio > 1 ? "faster" : "slower");
    say_speeds(says, diff);
    if (speed->significant)
        say_leading_row(says, diff->accounts[BY_ROW]);
    return g_string_free(says, false);
}

struct diff diff_of(const struct side *before, const struct side *after,
                    struct diff_options options)
{
    struct diff diff = {before, after, options, .measure = options.measure};

    if (diff.measure == MEASURE_AUTO)
        diff.measure = demand_sets_the_rate(before, after) ? MEASURE_BUSY_TIME : MEASURE_THROUGHPUT;
    diff.speed = speed_change_of(before, after, diff.measure, options.allowance);
    for (enum breakdown breakdown = 0; breakdown < BREAKDOWN_COUNT; breakdown++)
        diff.accounts[breakdown] = account_of(before, after, breakdown, diff.measure);
    diff.differences = differences_of(before, after);
    diff.warnings = warnings_of(&diff);
    diff.summary = summary_of(&diff);
    return diff;
}

void diff_clear(struct diff *diff)
{
    for (enum breakdown breakdown = 0; breakdown < BREAKDOWN_COUNT; breakdown++)
        g_array_unref(diff->accounts[breakdown]);
    g_array_unref(diff->differences);
    g_array_unref(diff->warnings);
    g_free(diff->summary);
}

bool diff_is_slower_by(const struct diff *diff, double fraction)
{
    return diff->speed.comparison.significant && diff->speed.comparison.ratio < 1 - fraction;
}
