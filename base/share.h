/* Divides a whole number into parts that add up to it. */
#pragma once

#include <stdint.h>

/* Takes `part` of `whole` from `*rest`, and all that is left for the last part. */
static inline uint64_t take_share(uint64_t *rest, uint64_t part, uint64_t whole)
{
    uint64_t share =
        part >= whole ? *rest : (uint64_t)((double)*rest * (double)part / (double)whole);

    *rest -= share;
    return share;
}
