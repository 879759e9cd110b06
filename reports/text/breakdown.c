/* The run divided by time and by process. */
#include "reports/text/sections.h"

#include <math.h>

#define STEADY_BELOW 0.05
#define BRIEF_INTERVALS 12

static void print_largest_rows(FILE *out, const struct tally *tally, double whole_ns, unsigned most)
{
    enum row rows[ROW_COUNT];
    unsigned count = rows_by_size(tally->row_ns, rows), shown = 0;

    for (unsigned i = 0; i < count && shown < most; i++) {
        double share = ratio(tally->row_ns[rows[i]], whole_ns);

        if (share >= 0.05 && share <= 1)
            fprintf(out, "%s%s %s", shown++ ? ", " : "  ", row_name(rows[i]), PERCENT(share));
    }
    fputc('\n', out);
}

/* A long run is shown in steps of several intervals. */
static void print_intervals(const struct text_report *report, unsigned most_lines)
{
    const GPtrArray *intervals = report->recording->intervals;
    unsigned step = (intervals->len + most_lines - 1) / most_lines;

    fprintf(report->out, "%11s%12s%10s  %s\n", "from", "txn/s", "p99", "where the time went");
    for (guint first = 0; first < intervals->len; first += step) {
        struct sheet sum = {.start_ns = SHEET_AT(intervals, first)->start_ns};

        for (guint i = first; i < MIN(first + step, intervals->len); i++) {
            tally_merge(&sum.tally, &SHEET_AT(intervals, i)->tally);
            sum.end_ns = SHEET_AT(intervals, i)->end_ns;
        }
        fprintf(
            report->out, "%9.1f s%12s%10s", sum.start_ns / 1e9, AMOUNT(interval_throughput(&sum)),
            TIME(sum.tally.latency.count ? histogram_percentile(&sum.tally.latency, 0.99) : NAN));
        print_largest_rows(report->out, &sum.tally, tally_total_ns(&sum.tally), 2);
        tally_clear(&sum.tally);
    }
}

void text_over_time(const struct text_report *report)
{
    const struct timeline *timeline = &report->diagnosis->timeline;
    enum row row = timeline_main_row(timeline);
    bool steady = timeline->variation < STEADY_BELOW && !timeline->dips->len;
    unsigned dips = text_lines(report, timeline->dips->len, 8);

    if (isnan(timeline->median))
        return;
    fprintf(report->out, "\nover time: %s%s to %s a second, median %s\n",
            steady ? "steady at " : "", AMOUNT(timeline->low), AMOUNT(timeline->high),
            AMOUNT(timeline->median));
    if (steady)
        return;
    if (row != ROW_NONE)
        page_paragraph(
            report->out, "  ", "Throughput varies by %s, and %s accounts for %s of that.",
            PERCENT(timeline->variation), row_name(row), PERCENT(fmin(timeline->accounts[row], 1)));
    for (unsigned i = 0; i < dips; i++) {
        const struct dip *dip = &g_array_index(timeline->dips, struct dip, i);

        page_paragraph(report->out, "  ", "Dip to %s/s from %.1f to %.1f s: %s.",
                       AMOUNT(dip->per_second), dip->start_ns / 1e9, dip->end_ns / 1e9, dip->words);
    }
    if (dips < timeline->dips->len)
        fprintf(report->out, "  and %u more, which report --full lists\n",
                timeline->dips->len - dips);
    if (!report->full)
        print_intervals(report, BRIEF_INTERVALS);
}

void text_intervals(const struct text_report *report)
{
    if (!report->full || !report->recording->intervals->len)
        return;
    fputs("\nby interval\n", report->out);
    print_intervals(report, report->recording->intervals->len);
}

void text_helpers(const struct text_report *report)
{
    const GPtrArray *helpers = report->recording->helpers;

    for (guint i = 0; i < helpers->len; i++) {
        struct tally busy = SHEET_AT(helpers, i)->tally;
        double cores = ratio(tally_busy_ns(&busy), report->recording->facts.duration_ns), bytes = 0;

        if (!report->full && !(cores >= 0.01))
            break;
        if (i == 0)
            fprintf(report->out, "\n%-24s%6s%9s%10s  %s\n", "beside the backends", "busy",
                    "flushes", "file I/O", "mostly");
        ITEMS_FOREACH (file, &busy, ITEM_FILE)
            bytes += (double)file->bytes;
        busy.row_ns[ROW_IDLE] = busy.row_ns[ROW_TRACER] = 0;
        fputs("  ", report->out);
        page_cell(report->out, SHEET_AT(helpers, i)->name, 22);
        fprintf(report->out, "%6s%9s%10s", PERCENT(cores), COUNT(busy.counts[COUNT_FLUSHES]),
                BYTES(bytes));
        print_largest_rows(report->out, &busy, tally_busy_ns(&busy), 1);
    }
}

void text_backends(const struct text_report *report)
{
    const GPtrArray *backends = report->recording->backends;

    if (!report->full || !backends->len)
        return;
    fprintf(report->out, "\n%-10s%-18s%12s%10s  %s\n", "backend", "application", "transactions",
            "watched", "mostly");
    for (guint i = 0; i < backends->len; i++) {
        const struct sheet *backend = SHEET_AT(backends, i);

        if (backend->pid)
            fprintf(report->out, "  %-8d", (int)backend->pid);
        else
            fputs("  others  ", report->out);
        page_cell(report->out, backend->application ? backend->application : "", 18);
        fprintf(report->out, "%12s%10s", COUNT(backend->tally.counts[COUNT_TRANSACTIONS]),
                TIME(tally_total_ns(&backend->tally)));
        print_largest_rows(report->out, &backend->tally, tally_total_ns(&backend->tally), 1);
    }
}
