/* What the supervisor needs of a bpf engine. Private to tracer/bpf/. */
#pragma once

#include "tracer/engine.h"

enum hook {
    HOOK_ENTER,
    HOOK_EXIT,
    HOOK_FORK, /* these two come last, since a window can do without them */
    HOOK_TASK_EXIT,
    HOOK_COUNT,
};

struct hooks {
    int programs[HOOK_COUNT];        /* descriptors */
    volatile __u64 *window_since_ns; /* in memory that a fork shares with the programs */
};

struct hooks bpf_engine_hooks(struct engine *bpf);
