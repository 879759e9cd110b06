/* The hardware's counts of cycles and instructions for one process. */
#pragma once

#include "tracer/sampler.h"

struct cpu_counters {
    int cycles_fd, instructions_fd;
};

/* False where there is no PMU; the other two functions then do nothing. */
bool cpu_counters_open(struct cpu_counters *counters, pid_t pid, bool with_kernel);
void cpu_counters_close(struct cpu_counters *counters);

/* Adds the counts so far to *total. They outlive the process. */
void cpu_counters_add(const struct cpu_counters *counters, struct cpu_counts *total);
