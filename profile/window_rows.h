/*
 * Divides among rows and statements the time that polls measure but cannot divide: time on the CPU,
 * where they see no call, and short sleeps and fleeting backends, which they disturb. Each
 * identity's is divided as it was in the windows, `traced`.
 */
#pragma once

#include "profile/period.h"

/* Adds `short_sleeps` to the period. Where `traced` is NULL or has none, the polls' rows stand. */
void window_rows_add_sleeps(struct period *period, const struct period *short_sleeps,
                            const struct period *traced);

/* The same for fleeting backends, bar contention, by those in `traced` that have METRIC_ENDED. */
void window_rows_add_lives(struct period *period, const struct period *fleeting,
                           const struct period *traced);

/*
 * Replaces the period's `cpu`. Windows miss a process that makes no call, so `most` limits their
 * scale, and what is then left stays where it is.
 */
void window_rows_divide_cpu(struct period *period, const struct period *traced, double most);

/*
 * A poll finds a commit's wait in COMMIT. This gives it to the statements that wrote, as tracing
 * does, so that they come nearest to their shares in the windows.
 */
void window_rows_move_commits(struct period *period, const struct period *traced);
