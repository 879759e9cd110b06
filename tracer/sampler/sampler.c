#include "tracer/sampler.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

#include "base/clock.h"
#include "tracer/calls.h"
#include "tracer/sampler/cpu_counters.h"
#include "tracer/sampler/cpu_rings.h"
#include "tracer/sampler/debug_package.h"
#include "tracer/sampler/frame_set.h"
#include "tracer/sampler/kallsyms.h"
#include "tracer/sampler/registers.h"
#include "tracer/sampler/tick_slots.h"

#define MAX_KERNEL_DEPTH 64

/* The saved frame pointers that are tried for a sleeping process, and how far up they are sought.
 */
#define FRAME_POINTER_TRIES 6
#define FRAME_POINTER_REACH_BYTES 2048

/*
 * The CPU time that a per-process ring holds. The first few are large, because a few processes can
 * each run continuously while symbols are first loaded. With many, each runs less and memory adds
 * up.
 */
#define LARGE_RINGS 8
#define LARGE_RINGS_WITHOUT_ROOT 1 /* all must fit the limit on locked memory, often 8 MB */
#define LARGE_RING_MS 300
#define RING_MS 75

/* Reading /proc/PID/maps takes a millisecond. Past this many per slice, it waits for a sample. */
#define EAGER_SCANS 8

/* Hardware counters run for one slice in several. Drains come in bursts, so slices go by time. */
#define SLICE_NS (10 * NS_PER_MS)
#define SLICES_PER_COUNTED 8

struct sampled_process {
    pid_t pid;
    struct sample_ring *ring; /* NULL if its samples are in the CPUs' rings */
    struct code_map *code;    /* NULL until it is needed */
    bool has_large_ring;
    bool code_is_stale;
};

struct sampler {
    struct ring_settings settings;
    struct cpu_rings *cpu_rings; /* NULL where they are not allowed */
    int probe_fd;
    const char *kernel_note;
    bool has_pmu;
    struct cpu_counters counters;
    GHashTable *processes; /* PID -> struct sampled_process */
    GPtrArray *with_rings; /* those of them that have their own */
    unsigned spare_large_rings, eager_scans;
    struct module_set *modules;
    struct unwinder *unwinder;
    struct frame_set *frames;
    uint64_t slices, slice_end_ns, samples, lost;
    pid_t last_sampled;
    uint8_t joined_stack[STACK_COPY_BYTES + TICK_MAX_PIECE_BYTES];
};

struct drain {
    struct sampler *sampler;
    struct sampled_process *owner; /* of the ring; NULL for a CPU's */
    sample_handler *handler;
    void *context;
};

static void process_free(struct sampled_process *process)
{
    sample_ring_free(process->ring);
    code_map_free(process->code);
    g_free(process);
}

static struct sampled_process *find_process(const struct sampler *sampler, pid_t pid)
{
    return g_hash_table_lookup(sampler->processes, GINT_TO_POINTER(pid));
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
    sampler->has_pmu = cpu_counters_init(&sampler->counters, settings.with_kernel);
    sampler->cpu_rings = cpu_rings_new(&settings);
    if (sampler->cpu_rings) {
        /* While any process has an event, every context switch on the machine does more. */
        close(probe_fd);
        sampler->probe_fd = -1;
    }
    sampler->with_rings = g_ptr_array_new();
    sampler->eager_scans = EAGER_SCANS;
    sampler->processes = g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)process_free);
    sampler->spare_large_rings = geteuid() == 0 ? LARGE_RINGS : LARGE_RINGS_WITHOUT_ROOT;
    sampler->modules = module_set_new();
    sampler->unwinder = unwinder_new();
    sampler->frames = frame_set_new(sampler->unwinder);
    return sampler;
}

void sampler_stop(struct sampler *sampler)
{
    g_clear_pointer(&sampler->cpu_rings, cpu_rings_free);
    cpu_counters_detach(&sampler->counters);
    g_ptr_array_set_size(sampler->with_rings, 0);
    g_hash_table_remove_all(sampler->processes);
}

void sampler_free(struct sampler *sampler)
{
    if (!sampler)
        return;
    sampler_stop(sampler);
    g_ptr_array_unref(sampler->with_rings);
    g_hash_table_destroy(sampler->processes);
    frame_set_free(sampler->frames);
    unwinder_free(sampler->unwinder);
    module_set_free(sampler->modules);
    if (sampler->probe_fd >= 0)
        close(sampler->probe_fd);
    g_free(sampler);
}

void sampler_prepare(struct sampler *sampler)
{
    frame_set_kernel(sampler->frames, 0);
}

uint64_t sampler_period_ns(const struct sampler *sampler)
{
    return sampler->settings.period_ns;
}

const char *sampler_kernel_note(const struct sampler *sampler)
{
    return sampler->kernel_note;
}

/* Returns zero or an errno. */
static int scan_code(struct sampler *sampler, struct sampled_process *process)
{
    if (!process->code)
        process->code = code_map_new(sampler->modules, process->pid);
    process->code_is_stale = false;
    return code_map_scan(process->code);
}

static bool start_own_ring(struct sampler *sampler, struct sampled_process *process, GError **error)
{
    process->has_large_ring = sampler->spare_large_rings > 0;
    process->ring = sample_ring_for_process(
        &sampler->settings, process->pid, process->has_large_ring ? LARGE_RING_MS : RING_MS, error);
    return process->ring != NULL;
}

/* The ring comes first: code that is mapped after the scan is then announced in it. */
static bool start_process(struct sampler *sampler, struct sampled_process *process,
                          const struct context_layout *layout, GError **error)
{
    if (!(sampler->cpu_rings && cpu_rings_mark(sampler->cpu_rings, process->pid, layout)) &&
        !start_own_ring(sampler, process, error))
        return false;
    if (!sampler->eager_scans)
        return true;
    sampler->eager_scans--;

    int cause = scan_code(sampler, process);
    if (cause == 0 || cause == ENOENT || cause == ESRCH)
        return true;
    return failed(error, "cannot sample %d: cannot read /proc/%d/maps: %s; %s", process->pid,
                  process->pid, g_strerror(cause),
                  cause == EMFILE ? "raise `ulimit -n`"
                                  : "run as its user, or with sudo or CAP_SYS_PTRACE");
}

bool sampler_watch(struct sampler *sampler, pid_t pid, GError **error)
{
    return sampler_watch_backend(sampler, pid, NULL, error);
}

bool sampler_makes_copies(const struct sampler *sampler)
{
    return cpu_rings_slots(sampler->cpu_rings) != NULL;
}

void sampler_defer_copies(struct sampler *sampler, uint64_t until_ns)
{
    if (sampler->cpu_rings)
        cpu_rings_defer_copies(sampler->cpu_rings, until_ns);
}

bool sampler_watch_backend(struct sampler *sampler, pid_t pid, const struct context_layout *layout,
                           GError **error)
{
    if (pid <= 0) /* to the kernel these mean ourselves and everyone */
        return failed(error, "cannot sample %d: it is not a process id", pid);
    if (find_process(sampler, pid))
        return true;

    struct sampled_process *process = g_new(struct sampled_process, 1);
    GError *cause = NULL;

    *process = (struct sampled_process){.pid = pid, .code_is_stale = true};
    if (start_process(sampler, process, layout, &cause)) {
        sampler->spare_large_rings -= process->has_large_ring;
        if (process->ring)
            g_ptr_array_add(sampler->with_rings, process);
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
    struct sampled_process *process = find_process(sampler, pid);

    if (!process)
        return;
    if (process->ring)
        g_ptr_array_remove_fast(sampler->with_rings, process);
    else
        cpu_rings_unmark(sampler->cpu_rings, pid);
    sampler->spare_large_rings += process->has_large_ring;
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

/* The architecture's wrapper is the outermost, but a tail call can take its frame away. */
static int call_of_kernel_frames(const struct frame *const *frames, unsigned depth)
{
    static const char *const prefixes[] = {"__x64_sys_", "__arm64_sys_", "__se_sys_",
                                           "__do_sys_",  "__sys_",       "ksys_"};

    while (depth-- > 0)
        for (size_t i = 0; i < G_N_ELEMENTS(prefixes); i++)
            if (g_str_has_prefix(frames[depth]->name, prefixes[i]))
                return MAX(call_number(frames[depth]->name + strlen(prefixes[i])), NO_CALL);
    return NO_CALL;
}

static struct sampled_process *process_of(const struct drain *drain, pid_t pid)
{
    return drain->owner ? drain->owner : find_process(drain->sampler, pid);
}

static void deliver(const struct drain *drain, const struct raw_sample *raw,
                    const struct tick_copy *copy)
{
    struct sampler *sampler = drain->sampler;
    struct sampled_process *process = process_of(drain, raw->pid);
    struct location locations[SAMPLER_MAX_CALLS];
    struct call_frame calls[SAMPLER_MAX_CALLS];
    const struct frame *frames[MAX_KERNEL_DEPTH + SAMPLER_MAX_CALLS];

    if (!process)
        return;
    if (process->code_is_stale)
        scan_code(sampler, process);

    unsigned depth = add_kernel_frames(sampler->frames, raw, frames);
    struct sampled_call call = {!sampler->kernel_note && raw->registers,
                                call_of_kernel_frames(frames, depth),
                                raw->registers ? raw->registers[ARGUMENT_SLOT] : 0};
    unsigned user_depth =
        unwinder_walk(sampler->unwinder, process->code, raw, locations, calls, SAMPLER_MAX_CALLS);

    for (unsigned i = 0; i < user_depth; i++)
        frames[depth++] = frame_set_user(sampler->frames, locations[i]);
    if (depth == 0)
        frames[depth++] = frame_set_unknown(false);
    sampler->samples++;
    sampler->last_sampled = process->pid;

    struct sample sample = {.pid = process->pid,
                            .time_ns = raw->time_ns,
                            .depth = depth,
                            .frames = frames,
                            .call = call};
    if (raw->registers)
        sample.memory = (struct sample_memory){raw->registers,
                                               REGISTER_COUNT,
                                               raw->registers[SP_SLOT],
                                               raw->stack,
                                               raw->stack_bytes,
                                               calls,
                                               user_depth,
                                               copy};
    drain->handler(drain->context, &sample);
}

/* Adds the outer part of the stack, where the tick's copy continues the kernel's. */
static void join_stack(struct sampler *sampler, struct raw_sample *raw,
                       const struct tick_copy *copy)
{
    struct tick_piece piece = copy->pieces[0];
    uint64_t overlap = raw->registers[SP_SLOT] + raw->stack_bytes - piece.address;

    if (!copy->piece_count || overlap >= piece.bytes || piece.bytes > TICK_MAX_PIECE_BYTES ||
        raw->stack_bytes != (size_t)STACK_COPY_BYTES)
        return;
    memcpy(sampler->joined_stack, raw->stack, raw->stack_bytes);
    memcpy(sampler->joined_stack + raw->stack_bytes, copy->bytes + overlap, piece.bytes - overlap);
    raw->stack = sampler->joined_stack;
    raw->stack_bytes += piece.bytes - overlap;
}

static void on_sample(void *context, const struct raw_sample *raw)
{
    const struct drain *drain = context;
    struct tick_slots *slots = drain->owner ? NULL : cpu_rings_slots(drain->sampler->cpu_rings);
    struct tick_copy *copy = slots ? tick_slots_find(slots, raw->cpu, raw->time_ns) : NULL;
    struct raw_sample joined = *raw;

    if (copy && raw->registers)
        join_stack(drain->sampler, &joined, copy);
    deliver(drain, &joined, copy);
    if (copy)
        tick_slots_release(copy);
}

static void on_mapped(void *context, pid_t pid, const struct mapped_file *code)
{
    const struct sampled_process *process = process_of(context, pid);

    if (process && process->code)
        code_map_add(process->code, code);
}

static void on_executed(void *context, pid_t pid)
{
    const struct sampled_process *process = process_of(context, pid);

    if (process && process->code)
        code_map_clear(process->code);
}

/* The lost records may have included an mmap, so the code map must be read again. */
static void mark_code_stale(void *pid G_GNUC_UNUSED, void *process, void *context G_GNUC_UNUSED)
{
    ((struct sampled_process *)process)->code_is_stale = true;
}

/* The latest sample picks a process in proportion to its CPU time. */
static void rotate_counters(struct sampler *sampler)
{
    cpu_counters_detach(&sampler->counters);
    if (sampler->last_sampled && sampler->slices++ % SLICES_PER_COUNTED == 0)
        cpu_counters_attach(&sampler->counters, sampler->last_sampled);
}

static void start_slice_if_due(struct sampler *sampler)
{
    uint64_t now_ns = clock_now_ns();

    if (now_ns < sampler->slice_end_ns)
        return;
    sampler->slice_end_ns = now_ns + SLICE_NS;
    sampler->eager_scans = EAGER_SCANS;
    if (sampler->has_pmu)
        rotate_counters(sampler);
}

void sampler_drain(struct sampler *sampler, sample_handler *handler, void *context)
{
    static const struct ring_reader reader = {on_sample, on_mapped, on_executed};
    struct drain drain = {sampler, NULL, handler, context};
    uint64_t lost = sampler->cpu_rings ? cpu_rings_drain(sampler->cpu_rings, &reader, &drain) : 0;

    if (lost)
        g_hash_table_foreach(sampler->processes, mark_code_stale, NULL);
    sampler->lost += lost;
    for (guint i = 0; i < sampler->with_rings->len; i++) {
        drain.owner = sampler->with_rings->pdata[i];
        lost = sample_rings_drain(&drain.owner->ring, 1, &reader, &drain);
        drain.owner->code_is_stale |= lost > 0;
        sampler->lost += lost;
    }
    start_slice_if_due(sampler);
}

/* The next place from `offset` that holds a stack address further out, and then a return address.
 */
static size_t find_frame_record(const struct code_map *code, const struct sample_memory *memory,
                                size_t offset)
{
    uint64_t record[2];

    for (; offset + sizeof record <= MIN(memory->stack_bytes, FRAME_POINTER_REACH_BYTES);
         offset += sizeof record[0]) {
        memcpy(record, memory->stack + offset, sizeof record);
        if (record[0] > memory->stack_address + offset &&
            record[0] < memory->stack_address + memory->stack_bytes &&
            code_map_locate(code, record[1] & CODE_ADDRESS_MASK, &(struct location){0}))
            return offset;
    }
    return SIZE_MAX;
}

/*
 * The kernel does not show the frame pointer, which the rules of some builds need. So where the
 * walk ends short of the stack's end, the frames that the stack seems to hold are tried in turn.
 */
unsigned sampler_unwind_sleeper(struct sampler *sampler, pid_t pid, uint64_t ip,
                                const struct sample_memory *memory, struct call_frame *calls)
{
    const uint64_t outermost_bytes = 1024;
    struct sampled_process *process = find_process(sampler, pid);
    uint64_t registers[REGISTER_COUNT] = {[IP_SLOT] = ip, [SP_SLOT] = memory->stack_address};
    struct raw_sample raw = {
        .registers = registers, .stack = memory->stack, .stack_bytes = memory->stack_bytes};
    struct location locations[SAMPLER_MAX_CALLS];
    size_t offset = 0;

    if (process && process->code_is_stale)
        scan_code(sampler, process);
    for (int i = 0; process && i <= FRAME_POINTER_TRIES; i++) {
        unsigned depth = unwinder_walk(sampler->unwinder, process->code, &raw, locations, calls,
                                       SAMPLER_MAX_CALLS);

        if (depth == SAMPLER_MAX_CALLS ||
            (depth &&
             calls[depth - 1].sp + outermost_bytes >= memory->stack_address + memory->stack_bytes))
            return depth;
        if ((offset = find_frame_record(process->code, memory, offset)) == SIZE_MAX)
            break;
        registers[FP_SLOT] = memory->stack_address + offset;
        offset += sizeof registers[0];
    }
    return 0;
}

uint64_t sampler_lost(const struct sampler *sampler)
{
    return sampler->lost;
}

bool sampler_counts(struct sampler *sampler, struct cpu_counts *counts)
{
    return cpu_counters_estimate(&sampler->counters,
                                 (sampler->samples + sampler->lost) * sampler->settings.period_ns,
                                 counts);
}

char *sampler_symbol_package(struct sampler *sampler, const char *module)
{
    const struct module *stripped = frame_set_stripped_module(sampler->frames, module);

    return stripped ? debug_package_of(stripped->root_fd, stripped->path) : NULL;
}
