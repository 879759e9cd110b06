/* One repeat of one cell: its warm-up and its measurement, traced or not. */
#pragma once

#include "cli/sweep_stage.h"

/* What the repeats of a sweep share, and learn as they go. */
struct bench {
    const struct sweep_arguments *arguments;
    struct sweep *sweep;
    struct stage *stage;
    enum engine_choice engine; /* auto until one has worked */
    bool blind;                /* the server cannot be watched, so no repeat is traced */
    bool tilts;                /* tracing costs so much that rates need untraced repeats */
};

/*
 * Adds the repeat to its cell. One that finds that it cannot be traced runs untraced. One that is
 * interrupted fails and leaves nothing.
 */
bool repeat_run(struct bench *bench, unsigned cell, bool traced, GError **error);
