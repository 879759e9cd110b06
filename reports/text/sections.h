/* The sections of the text report. Each prints nothing where it has nothing to say. */
#pragma once

#include "reports/diagnosis/diagnosis.h"
#include "reports/page.h"

struct text_report {
    FILE *out;
    const struct recording *recording;
    const struct tally *total;
    const struct diagnosis *diagnosis;
    bool full;
};

typedef void text_section(const struct text_report *report);

text_section text_budget, text_calls, text_files;                         /* budget.c */
text_section text_cpu;                                                    /* cpu.c */
text_section text_statements, text_kinds, text_slowest;                   /* statements.c */
text_section text_advice, text_commits, text_locks, text_tail;            /* findings.c */
text_section text_over_time, text_helpers, text_intervals, text_backends; /* breakdown.c */

/* How many of `count` lines a table shows. */
static inline unsigned text_lines(const struct text_report *report, unsigned count, unsigned brief)
{
    return report->full ? count : MIN(count, brief);
}

/* Time a transaction, or in all where none finished. */
static inline double text_each(const struct text_report *report, double amount)
{
    return amount / (double)MAX(report->total->counts[COUNT_TRANSACTIONS], 1);
}

static inline const char *text_each_heading(const struct text_report *report)
{
    return report->total->counts[COUNT_TRANSACTIONS] ? "per txn" : "in all";
}
