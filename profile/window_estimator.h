/*
 * Completes a polled period from traced windows. The polls give its transactions, its WAL and its
 * time. The windows give what only tracing sees: calls, files, executions, kinds, latency, and the
 * rows of the CPU time and of short sleeps.
 *
 * A traced backend runs slower, so windows are scaled by transactions and not by time. Only where
 * transactions are too rare for a window to expect any is each scaled by the time since the last.
 */
#pragma once

#include "profile/provisional.h"

/* The transactions a second below which windows are scaled by time. */
#define RARE_TRANSACTIONS 8

struct window_estimator;

struct window_estimator *window_estimator_new(uint64_t start_ns);
void window_estimator_free(struct window_estimator *estimator);

/* Takes over all that was traced in one window. */
void window_estimator_add(struct window_estimator *estimator, struct period *window);

/* Whether there is a window to go by: one with a transaction, or any where those are rare. */
bool window_estimator_has_model(const struct window_estimator *estimator);

/* How far back samples may look for a crowd's transactions: see profile/crowd_latency.h. */
uint64_t window_estimator_reach_ns(const struct window_estimator *estimator);

/* Adds the estimates, and what is provisional, to a period that has just been closed. */
void window_estimator_complete(struct window_estimator *estimator, struct period *period,
                               const struct provisional *provisional);
