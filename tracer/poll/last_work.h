/* Extrapolates what a backend did between its last poll and its exit, from its transactions. */
#pragma once

#include "tracer/poll_event.h"

/* A process's count of write calls, and its transaction counter then. */
struct writes_reading {
    uint64_t calls;
    uint32_t xact_id;
};

/*
 * Its final WAL counters. Its last transactions are taken to have written as much as its earlier
 * ones, but no more than `most_bytes`.
 */
struct wal_usage extrapolate_wal(const struct backend_state *last, uint32_t first_xact_id,
                                 uint32_t final_xact_id, uint64_t most_bytes);

/*
 * Advances its times running and queueing, by no more than has passed. Only a member of a crowd is
 * known to have enough transactions to go by.
 */
void extrapolate_schedule(struct poll_event *last, uint32_t first_xact_id, uint32_t final_xact_id,
                          uint64_t now_ns);

/*
 * Its final count of writes. They are read once a period, so a pool that closes would lose up to a
 * period's. Only what small commits would write is made up for, since a bulk load says nothing of
 * what follows it.
 */
uint64_t extrapolate_writes(const struct poll_event *poll, struct writes_reading first,
                            struct writes_reading last);
