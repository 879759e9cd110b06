#include "attach/machine.h"

#include <sched.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "attach/cgroup.h"
#include "base/clock.h"

struct thread_time {
    int64_t cpu_ns, queue_ns;
};

struct machine {
    cpu_set_t cpus;
    struct cpu_limit limit;
    int64_t busy_ns, throttled_ns;
    GHashTable *threads; /* struct thread_time, by thread id */
};

static int64_t read_busy_ns(const cpu_set_t *cpus)
{
    enum { IDLE = 3, IOWAIT = 4, FIELDS = 8 };
    g_autofree char *text = NULL;
    int64_t ticks = 0;

    if (!CPU_COUNT(cpus) || !g_file_get_contents("/proc/stat", &text, NULL, NULL))
        return -1;
    for (char *at = text; (at = strstr(at, "\ncpu"));) {
        unsigned long cpu = strtoul(at + strlen("\ncpu"), &at, 10);

        for (int field = 0; field < FIELDS && CPU_ISSET(cpu, cpus); field++) {
            int64_t value = strtoll(at, &at, 10);

            ticks += field == IDLE || field == IOWAIT ? 0 : value;
        }
    }
    return ticks * (int64_t)(NS_PER_S / sysconf(_SC_CLK_TCK));
}

struct machine *machine_new(pid_t pid)
{
    struct machine *machine = g_new0(struct machine, 1);

    sched_getaffinity(pid, sizeof machine->cpus, &machine->cpus);
    machine->limit = cgroup_cpu_limit(pid);
    machine->busy_ns = read_busy_ns(&machine->cpus);
    machine->throttled_ns = cgroup_throttled_ns(&machine->limit);
    machine->threads = g_hash_table_new_full(NULL, NULL, NULL, g_free);
    return machine;
}

void machine_free(struct machine *machine)
{
    if (!machine)
        return;
    g_hash_table_destroy(machine->threads);
    g_free(machine->limit.directory);
    g_free(machine);
}

int machine_cores(const struct machine *machine)
{
    return CPU_COUNT(&machine->cpus) ? CPU_COUNT(&machine->cpus) : -1;
}

int64_t machine_quota_millicores(const struct machine *machine)
{
    return machine->limit.millicores;
}

static int64_t rise(int64_t *last, int64_t now)
{
    int64_t before = *last;

    *last = now;
    return before < 0 || now < before ? -1 : now - before;
}

static void measure_thread(const struct machine *machine, const char *tasks, const char *name,
                           GHashTable *threads, struct machine_load *load)
{
    g_autofree char *path = g_strdup_printf("%s/%s/schedstat", tasks, name), *text = NULL;
    void *id = GINT_TO_POINTER(strtol(name, NULL, 10));
    const struct thread_time *before = g_hash_table_lookup(machine->threads, id);
    struct thread_time now, used;
    char *rest;

    if (g_hash_table_contains(threads, id) || !g_file_get_contents(path, &text, NULL, NULL))
        return;
    now.cpu_ns = strtoll(text, &rest, 10);
    now.queue_ns = strtoll(rest, NULL, 10);
    g_hash_table_insert(threads, id, g_memdup2(&now, sizeof now));
    if (!before)
        return;
    used = (struct thread_time){now.cpu_ns - before->cpu_ns, now.queue_ns - before->queue_ns};
    load->client_cpu_ns = MAX(load->client_cpu_ns, 0) + used.cpu_ns;
    if (used.cpu_ns + used.queue_ns > load->client_thread_cpu_ns + load->client_thread_queue_ns) {
        load->client_thread_cpu_ns = used.cpu_ns;
        load->client_thread_queue_ns = used.queue_ns;
    }
}

struct machine_load machine_measure(struct machine *machine, const GArray *clients)
{
    GHashTable *threads = g_hash_table_new_full(NULL, NULL, NULL, g_free);
    struct machine_load load = {
        rise(&machine->busy_ns, read_busy_ns(&machine->cpus)),
        rise(&machine->throttled_ns, cgroup_throttled_ns(&machine->limit)),
        -1,
        -1,
        -1,
    };

    for (guint i = 0; i < clients->len; i++) {
        g_autofree char *tasks = g_strdup_printf("/proc/%d/task", g_array_index(clients, pid_t, i));
        g_autoptr(GDir) directory = g_dir_open(tasks, 0, NULL);

        for (const char *name; directory && (name = g_dir_read_name(directory));)
            measure_thread(machine, tasks, name, threads, &load);
    }
    g_hash_table_destroy(machine->threads);
    machine->threads = threads;
    return load;
}
