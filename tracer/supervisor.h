/*
 * The supervisor is a process that keeps the two rights which the rest of pgtxprof gives up for
 * good: to attach the bpf engine's hooks, and to open kernel stacks. It parses nothing.
 *
 * It alone holds a window's hooks, and closes the window by its own clock. So they go in time if
 * pgtxprof is stopped, and at once if either is killed.
 */
#pragma once

#include "tracer/engine.h"

struct window_request {
    uint64_t settle_ns; /* from attaching the hooks to the start */
    uint64_t length_ns;
    bool follows_forks;
};

struct window {
    uint64_t start_ns, end_ns;
    uint64_t attached_ns; /* also the time taken to attach and to detach */
    uint64_t cpu_ns;      /* of the supervisor */
    int error;            /* an errno, if the hooks could not be attached */
};

struct supervisor;

/* Forks, so call it before confinement. `bpf` may be NULL, and must otherwise outlive it. */
struct supervisor *supervisor_new(struct engine *bpf, GError **error);
void supervisor_free(struct supervisor *supervisor);

/* These two never wait. A supervisor that has gone gives a window with an error. */
void supervisor_open_window(struct supervisor *supervisor, const struct window_request *request);
bool supervisor_take_window(struct supervisor *supervisor, struct window *window);

/* A descriptor of /proc/PID/stack, or -1. It waits a few milliseconds at most for the answer. */
int supervisor_open_stack(struct supervisor *supervisor, pid_t pid);
