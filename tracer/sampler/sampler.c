#include "tracer/sampler.h"

#include <errno.h>
#include <unistd.h>

#include "base/clock.h"
#include "tracer/sampler/cpu_counters.h"
#include "tracer/sampler/debug_package.h"
#include "tracer/sampler/frame_set.h"
#include "tracer/sampler/kallsyms.h"

#define MAX_KERNEL_DEPTH 64
#define MAX_USER_DEPTH 192

/*
 * The CPU time that a ring holds. A few processes can each be running all the time, and must ride
 * out our first reading of symbols; among many, each runs less and their memory adds up.
 */
#define ROOMY_RINGS 8
#define ROOMY_RINGS_WITHOUT_ROOT 1 /* all must fit the limit on locked memory, often 8 MB */
#define ROOMY_RING_MS 300
#define RING_MS 75

struct process {
    pid_t pid;
    struct sample_ring *ring;
    struct code_map *code;
    struct cpu_counters counters;
    bool roomy;
};

struct sampler {
    struct ring_settings settings;
    int probe_fd;
    const char *kernel_note;
    bool has_pmu;
    GHashTable *processes; /* PID -> struct process */
    unsigned spare_roomy_rings;
    struct module_set *modules;
    struct unwinder *unwinder;
    struct frame_set *frames;
    struct cpu_counts forgotten;
    uint64_t lost;
};

struct drain {
    struct sampler *sampler;
    struct process *process;
    sample_handler *handler;
    void *context;
};

static void process_free(struct process *process)
{
    sample_ring_free(process->ring);
    code_map_free(process->code);
    cpu_counters_close(&process->counters);
    g_free(process);
}

static const char *kernel_note(bool with_kernel)
{
    if (!with_kernel)
        return "time in the kernel is not sampled; run with sudo or CAP_PERFMON, or after "
               "`sysctl kernel.perf_event_paranoid=1`";
    if (!kallsyms_visible())
        return "kernel functions are not named, as /proc/kallsyms hides them; run with sudo or "
               "CAP_SYSLOG, with kernel.kptr_restrict below 2";
    return NULL;
}

static bool has_pmu(bool with_kernel)
{
    struct cpu_counters counters;
    bool opened = cpu_counters_open(&counters, 0, with_kernel);

    cpu_counters_close(&counters);
    return opened;
}

struct sampler *sampler_new(unsigned hz, GError **error)
{
    if (hz < 1 || hz > SAMPLER_MAX_HZ) {
        (void)failed(error, "cannot sample at %u Hz: choose from 1 to %d", hz, SAMPLER_MAX_HZ);
        return NULL;
    }
    struct ring_settings settings = {.period_ns = NS_PER_S / hz};
    int probe_fd = sample_ring_probe(&settings, error);
    if (probe_fd < 0)
        return NULL;

    struct sampler *sampler = g_new0(struct sampler, 1);
    sampler->settings = settings;
    sampler->probe_fd = probe_fd;
    sampler->kernel_note = kernel_note(settings.with_kernel);
    sampler->has_pmu = has_pmu(settings.with_kernel);
    sampler->processes = g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)process_free);
    sampler->spare_roomy_rings = geteuid() == 0 ? ROOMY_RINGS : ROOMY_RINGS_WITHOUT_ROOT;
    sampler->modules = module_set_new();
    sampler->unwinder = unwinder_new();
    sampler->frames = frame_set_new(sampler->unwinder);
    return sampler;
}

void sampler_free(struct sampler *sampler)
{
    if (!sampler)
        return;
    g_hash_table_destroy(sampler->processes);
    frame_set_free(sampler->frames);
    unwinder_free(sampler->unwinder);
    module_set_free(sampler->modules);
    close(sampler->probe_fd);
    g_free(sampler);
}

uint64_t sampler_period_ns(const struct sampler *sampler)
{
    return sampler->settings.period_ns;
}

const char *sampler_kernel_note(const struct sampler *sampler)
{
    return sampler->kernel_note;
}

/* The ring comes first: code that is mapped after the scan is then announced in it. */
static bool start_process(struct sampler *sampler, struct process *process, GError **error)
{
    process->ring = sample_ring_new(&sampler->settings, process->pid,
                                    process->roomy ? ROOMY_RING_MS : RING_MS, error);
    if (!process->ring)
        return false;
    if (sampler->has_pmu)
        cpu_counters_open(&process->counters, process->pid, sampler->settings.with_kernel);
    process->code = code_map_new(sampler->modules, process->pid);

    int cause = code_map_scan(process->code);
    if (cause == 0 || cause == ENOENT || cause == ESRCH)
        return true;
    return failed(error, "cannot sample %d: cannot read /proc/%d/maps: %s; %s", process->pid,
                  process->pid, g_strerror(cause),
                  cause == EMFILE ? "raise `ulimit -n`"
                                  : "run as its user, or with sudo or CAP_SYS_PTRACE");
}

bool sampler_watch(struct sampler *sampler, pid_t pid, GError **error)
{
    if (pid <= 0) /* to the kernel these mean ourselves and everyone */
        return failed(error, "cannot sample %d: it is not a process id", pid);
    if (g_hash_table_contains(sampler->processes, GINT_TO_POINTER(pid)))
        return true;

    struct process *process = g_new(struct process, 1);
    GError *cause = NULL;

    *process =
        (struct process){.pid = pid, .counters = {-1, -1}, .roomy = sampler->spare_roomy_rings > 0};
    if (start_process(sampler, process, &cause)) {
        sampler->spare_roomy_rings -= process->roomy;
        g_hash_table_insert(sampler->processes, GINT_TO_POINTER(pid), process);
        return true;
    }
    process_free(process);
    if (!cause)
        return true;
    g_propagate_error(error, cause);
    return false;
}

void sampler_forget(struct sampler *sampler, pid_t pid)
{
    struct process *process = g_hash_table_lookup(sampler->processes, GINT_TO_POINTER(pid));

    if (!process)
        return;
    cpu_counters_add(&process->counters, &sampler->forgotten);
    sampler->spare_roomy_rings += process->roomy;
    g_hash_table_remove(sampler->processes, GINT_TO_POINTER(pid));
}

static unsigned add_kernel_frames(struct frame_set *set, const struct raw_sample *raw,
                                  const struct frame **frames)
{
    const struct frame *unknown = frame_set_unknown(true);
    unsigned depth = 0;

    for (size_t i = 0; i < MIN(raw->kernel_depth, MAX_KERNEL_DEPTH); i++) {
        /* All but the first are return addresses, which may lie past the calling function. */
        const struct frame *frame = frame_set_kernel(set, raw->kernel_chain[i] - (i > 0));
        if (frame != unknown || depth == 0 || frames[depth - 1] != unknown)
            frames[depth++] = frame;
    }
    if (depth == 0 && raw->in_kernel)
        frames[depth++] = unknown;
    return depth;
}

static void on_sample(void *context, const struct raw_sample *raw)
{
    const struct drain *drain = context;
    struct sampler *sampler = drain->sampler;
    struct location locations[MAX_USER_DEPTH];
    const struct frame *frames[MAX_KERNEL_DEPTH + MAX_USER_DEPTH];
    unsigned depth = add_kernel_frames(sampler->frames, raw, frames);
    unsigned user_depth =
        unwinder_walk(sampler->unwinder, drain->process->code, raw, locations, MAX_USER_DEPTH);

    for (unsigned i = 0; i < user_depth; i++)
        frames[depth++] = frame_set_user(sampler->frames, locations[i]);
    if (depth == 0)
        frames[depth++] = frame_set_unknown(false);

    struct sample sample = {
        .pid = drain->process->pid, .time_ns = raw->time_ns, .depth = depth, .frames = frames};
    drain->handler(drain->context, &sample);
}

static void on_mapped(void *context, const struct mapped_file *code)
{
    const struct drain *drain = context;

    code_map_add(drain->process->code, code);
}

static void on_executed(void *context)
{
    const struct drain *drain = context;

    code_map_clear(drain->process->code);
}

void sampler_drain(struct sampler *sampler, sample_handler *handler, void *context)
{
    static const struct ring_reader reader = {on_sample, on_mapped, on_executed};
    GHashTableIter iterator;
    void *process;

    g_hash_table_iter_init(&iterator, sampler->processes);
    while (g_hash_table_iter_next(&iterator, NULL, &process)) {
        struct drain drain = {sampler, process, handler, context};
        uint64_t lost = sample_ring_drain(drain.process->ring, &reader, &drain);

        sampler->lost += lost;
        if (lost > 0) /* news of a library may have been among them */
            code_map_scan(drain.process->code);
    }
}

uint64_t sampler_lost(const struct sampler *sampler)
{
    return sampler->lost;
}

bool sampler_counts(struct sampler *sampler, struct cpu_counts *counts)
{
    GHashTableIter iterator;
    void *process;

    *counts = sampler->forgotten;
    g_hash_table_iter_init(&iterator, sampler->processes);
    while (g_hash_table_iter_next(&iterator, NULL, &process))
        cpu_counters_add(&((struct process *)process)->counters, counts);
    return sampler->has_pmu;
}

char *sampler_symbol_package(struct sampler *sampler, const char *module)
{
    const struct module *stripped = frame_set_stripped_module(sampler->frames, module);

    return stripped ? debug_package_of(stripped->root_fd, stripped->path) : NULL;
}
