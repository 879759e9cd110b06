/*
 * Traces every call in short windows, beside the poll engine, and completes its periods from them.
 * Each window has a ledger of its own, which knows only the processes that made a call in it.
 */
#pragma once

#include "recording/recorder.h"
#include "session/process_filter.h"
#include "tracer/supervisor.h"

struct windows;

/* Both must outlive it. The engine is not yet changed. */
struct windows *windows_new(struct engine *bpf, struct supervisor *supervisor);
void windows_free(struct windows *windows);

/* Starts opening windows. All that it is given must outlive it. */
void windows_start(struct windows *windows, double allowance, struct aggregates *polled,
                   struct process_filter *filter, const struct call_choice *calls);

/* Opens, reads or closes a window, if that is due. A failure ends them for good, with a note. */
void windows_step(struct windows *windows, struct engine *poller, struct recorder *recorder);

/* Makes the next window this long and due at once, outside the allowance. False after a failure. */
bool windows_request(struct windows *windows, uint64_t length_ns);

/* Whether one is open, or has been requested. */
bool windows_need_a_step(const struct windows *windows);

/* How far back to sample the ends of transactions. Zero unless there is a crowd that allows it. */
uint64_t windows_reach_ns(const struct windows *windows);

/* Adds the estimates to a period that has just been closed, and adapts the windows to its load. */
void windows_complete(struct windows *windows, struct period *period, double cores);

/* The CPU time of the process that attaches the hooks. */
uint64_t windows_cpu_ns(const struct windows *windows);
