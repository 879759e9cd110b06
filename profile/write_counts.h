/*
 * Corrects the windows' counts of writes and flushes. The kernel counts a lasting backend's writes,
 * so the windows need only say which calls they are. Where commits share flushes, a few windows
 * tell poorly how many there are, but each follows one write of WAL.
 */
#pragma once

#include "profile/period.h"

/* The polled counts of some periods. */
struct polled_writes {
    uint64_t writes, pages, transactions;
    unsigned periods;
};

struct write_counts {
    uint64_t owed_writes;           /* of periods whose window had no write to stand for them */
    struct polled_writes unflushed; /* likewise, where it had no flush */

    /* Of the clients in recent windows. */
    double windows, transactions, flushes, other_writes;
    double flush_variance, other_variance;
};

/* Its `other_writes` neither led to a flush, nor are among the pages that the server counts. */
void write_counts_add_window(struct write_counts *counts, const struct period *window);

/* `period` has the polled counts, and the calls that the windows estimate. */
void write_counts_correct(struct write_counts *counts, struct period *period);
