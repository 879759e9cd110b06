/* The CPU limit on a process, under cgroup v1 or v2. Private to attach/. */
#pragma once

#include <stdint.h>
#include <sys/types.h>

struct cpu_limit {
    char *directory;    /* of the cgroup that sets it, or NULL; caller frees */
    int64_t millicores; /* negative for no limit */
};

/* The tightest, among its cgroup and those above. */
struct cpu_limit cgroup_cpu_limit(pid_t pid);

/* How long the limit has held its processes back, so far. Negative where there is none. */
int64_t cgroup_throttled_ns(const struct cpu_limit *limit);
