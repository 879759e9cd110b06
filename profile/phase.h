/* The phases into which samples divide a backend's CPU time. */
#pragma once

#include "tracer/sampler.h"

/* For samples in what our own engines make a backend do, which is none of PostgreSQL's work. */
#define OWN_PHASE "tracer"

/*
 * OWN_PHASE, or one of parse, plan, execute, index, wal_insert, commit, trigger, jit, protocol,
 * tls, kernel and other, for a stack whose innermost frame comes first.
 */
const char *phase_of_stack(const struct frame *const *frames, unsigned depth);

/* Whether it is reading the client's next message, or sending the end of the last one's reply. */
bool stack_is_between_statements(const struct frame *const *frames, unsigned depth);
