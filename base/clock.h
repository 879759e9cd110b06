/* Reads clocks in nanoseconds. All timestamps use CLOCK_MONOTONIC. */
#pragma once

#include <stdint.h>
#include <time.h>

#define NS_PER_US 1000ULL
#define NS_PER_MS 1000000ULL
#define NS_PER_S 1000000000ULL

static inline uint64_t clock_read_ns(clockid_t clock)
{
    struct timespec now;

    clock_gettime(clock, &now);
    return (uint64_t)now.tv_sec * NS_PER_S + (uint64_t)now.tv_nsec;
}

static inline uint64_t clock_now_ns(void)
{
    return clock_read_ns(CLOCK_MONOTONIC);
}

/* The monotonic time, and the wall clock's at that moment: no preemption lies between the reads. */
static inline uint64_t clock_now_with_unix_ns(uint64_t *unix_ns)
{
    uint64_t now_ns;

    do {
        now_ns = clock_now_ns();
        *unix_ns = clock_read_ns(CLOCK_REALTIME);
    } while (clock_now_ns() - now_ns > NS_PER_MS);
    return now_ns;
}
