/*
 * Completes a polled period from traced windows. The polls give its transactions, its WAL and its
 * time. The windows give what only tracing sees: calls, files, executions, kinds, latency, and the
 * rows of the CPU time and of short sleeps.
 *
 * A traced backend runs slower, so windows are scaled by transactions and not by time. Only where
 * transactions are too rare for a window to expect any is each scaled by the time since the last.
 */
#pragma once

#include "profile/period.h"

/* The transactions a second below which windows are scaled by time. */
#define RARE_TRANSACTIONS 8

struct window_estimator;

struct window_estimator *window_estimator_new(uint64_t start_ns);
void window_estimator_free(struct window_estimator *estimator);

/* Takes over all that was traced in one window. See profile/write_counts.h for the count. */
void window_estimator_add(struct window_estimator *estimator, struct period *window,
                          uint64_t other_writes);

/* Adds the estimates, and the time of `short_sleeps`, to a period that has just been closed. */
void window_estimator_complete(struct window_estimator *estimator, struct period *period,
                               const struct period *short_sleeps);
