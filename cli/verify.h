/* run --verify: tries each remedy that a connection can set for itself, and measures it. */
#pragma once

#include "cli/watch.h"

/*
 * Runs `argv` once more for each such remedy in the advice on `recording`, and prints measured
 * beside predicted. Returns the exit status.
 */
int verify_advice(const struct watch_arguments *arguments, char **argv,
                  const struct recording *recording, bool may_weaken_durability);
