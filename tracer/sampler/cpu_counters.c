#include "tracer/sampler/cpu_counters.h"

#include <unistd.h>

#include "tracer/sampler/perf_event.h"

static int open_counter(uint64_t which, pid_t pid, bool with_kernel)
{
    struct perf_event_attr attr = {
        .type = PERF_TYPE_HARDWARE,
        .config = which,
        .read_format = PERF_FORMAT_TOTAL_TIME_ENABLED | PERF_FORMAT_TOTAL_TIME_RUNNING,
        .exclude_kernel = !with_kernel,
        .exclude_hv = 1,
    };

    return perf_event_open_for(&attr, pid);
}

bool cpu_counters_open(struct cpu_counters *counters, pid_t pid, bool with_kernel)
{
    counters->cycles_fd = open_counter(PERF_COUNT_HW_CPU_CYCLES, pid, with_kernel);
    counters->instructions_fd = open_counter(PERF_COUNT_HW_INSTRUCTIONS, pid, with_kernel);
    if (counters->cycles_fd >= 0 && counters->instructions_fd >= 0)
        return true;
    cpu_counters_close(counters);
    return false;
}

void cpu_counters_close(struct cpu_counters *counters)
{
    if (counters->cycles_fd >= 0)
        close(counters->cycles_fd);
    if (counters->instructions_fd >= 0)
        close(counters->instructions_fd);
    counters->cycles_fd = counters->instructions_fd = -1;
}

/* Scaled up, since a counter takes turns with others when the PMU has too few. */
static uint64_t read_counter(int fd)
{
    struct {
        uint64_t count, enabled_ns, running_ns;
    } value;

    if (fd < 0 || read(fd, &value, sizeof(value)) != sizeof(value) || value.running_ns == 0)
        return 0;
    return (uint64_t)((double)value.count * (double)value.enabled_ns / (double)value.running_ns);
}

void cpu_counters_add(const struct cpu_counters *counters, struct cpu_counts *total)
{
    total->cycles += read_counter(counters->cycles_fd);
    total->instructions += read_counter(counters->instructions_fd);
}
