/* The phases into which samples divide a backend's CPU time. */
#pragma once

#include "tracer/sampler.h"

/*
 * One of parse, plan, execute, index, wal_insert, commit, trigger, jit, protocol, tls, kernel and
 * other, for a stack whose innermost frame comes first.
 */
const char *phase_of_stack(const struct frame *const *frames, unsigned depth);
