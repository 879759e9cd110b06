/* run --verify: tries each remedy that a connection can set for itself, and measures it. */
#pragma once

#include "cli/watch.h"

struct repeat {
    char **argv;
    off_t input_offset; /* where standard input stood before the first run; negative for a pipe */
    bool may_weaken_durability;
};

/*
 * Runs the command once more for each such remedy in the advice on `recording`, and prints measured
 * beside predicted. Returns the exit status.
 */
int verify_advice(const struct watch_arguments *arguments, const struct repeat *repeat,
                  const struct recording *recording);
