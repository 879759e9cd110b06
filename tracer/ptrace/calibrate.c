#include "tracer/ptrace/calibrate.h"

#include <signal.h>
#include <stdlib.h>
#include <sys/ptrace.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tracer/peek.h"

#define STOPS 201

static int compare_ns(const void *a, const void *b)
{
    uint64_t x = *(const uint64_t *)a, y = *(const uint64_t *)b;

    return (x > y) - (x < y);
}

static uint64_t median_stop_cpu_ns(pid_t child, int schedule_fd)
{
    uint64_t cpu_ns[STOPS];
    struct schedule before = {0}, after;

    if (ptrace(PTRACE_SEIZE, child, 0, PTRACE_O_TRACESYSGOOD) < 0 ||
        ptrace(PTRACE_INTERRUPT, child, 0, 0) < 0)
        return 0;
    for (int i = 0; i < STOPS; i++) {
        unsigned long unused;

        /* Any request waits until the child is off its CPU, and so until its account is exact. */
        if (TEMP_FAILURE_RETRY(waitpid(child, NULL, 0)) < 0 ||
            ptrace(PTRACE_GETEVENTMSG, child, 0, &unused) < 0 ||
            !peek_schedule(schedule_fd, &after) || ptrace(PTRACE_SYSCALL, child, 0, 0) < 0)
            return 0;
        cpu_ns[i] = after.run_ns - before.run_ns;
        before = after;
    }
    qsort(cpu_ns, STOPS, sizeof cpu_ns[0], compare_ns);
    return cpu_ns[STOPS / 2];
}

uint64_t calibrate_stop_cpu_ns(void)
{
    pid_t parent = getpid(), child = fork();
    uint64_t cpu_ns;
    int schedule_fd, status;

    if (child < 0)
        return 0;
    if (child == 0) {
        while (getppid() == parent) /* the cheapest call there is */
            ;
        _exit(0);
    }
    schedule_fd = peek_open_schedule(child);
    cpu_ns = median_stop_cpu_ns(child, schedule_fd);
    close(schedule_fd);
    kill(child, SIGKILL);
    while (TEMP_FAILURE_RETRY(waitpid(child, &status, 0)) == child && WIFSTOPPED(status))
        ;
    return cpu_ns;
}
