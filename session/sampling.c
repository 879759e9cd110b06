#include "session/sampling.h"

#include <unistd.h>

#include "base/clock.h"
#include "base/number_format.h"
#include "session/cpu_allowance.h"
#include "session/ledger_files.h"
#include "session/sleep_sampler.h"
#include "tracer/tick_copy.h"

/*
 * Copying and inspecting may take this long for each tick of up to so many CPUs, which is under 1%
 * of their time at the default rate. A lower rate counts as LEAST_COUNTED_HZ, since the caches are
 * then cold.
 */
#define INSPECTION_NS_PER_TICK 40000
#define MOST_COUNTED_CPUS 4
#define LEAST_COUNTED_HZ 40

struct sampling {
    struct sampler *sampler; /* NULL for none */
    struct recorder *recorder;
    GHashTable *waiting;    /* servers, by PID */
    GHashTable *inspectors; /* by server; NULL for one that cannot be inspected */
    GHashTable *inspected;  /* those inspectors, by PID */
    struct inspection_namer *namer;
    struct sleep_sampler *sleeps; /* NULL if nothing is sampled */
    struct cpu_allowance allowance;
    struct ledger *ledger; /* during a drain */
    bool refused_one, noted_lost_frames;
    uint64_t drained_ns; /* the ledger has every sample up to this time */
};

struct sampling *sampling_new(unsigned hz, struct recorder *recorder)
{
    struct sampling *sampling = g_new(struct sampling, 1);
    g_autoptr(GError) error = NULL;

    *sampling = (struct sampling){
        .sampler = hz ? sampler_new(hz, &error) : NULL,
        .recorder = recorder,
        .waiting = g_hash_table_new(NULL, NULL),
        .inspectors = g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)inspector_free),
        .inspected = g_hash_table_new(NULL, NULL),
        .namer = inspection_namer_new(),
        .allowance.share = (double)INSPECTION_NS_PER_TICK / NS_PER_S * MAX(hz, LEAST_COUNTED_HZ) *
                           MIN((double)sysconf(_SC_NPROCESSORS_ONLN), MOST_COUNTED_CPUS),
    };
    sampling->sleeps = hz ? sleep_sampler_new(sampling->sampler) : NULL;
    if (error)
        recorder_note_error(sampling->recorder, "There are no CPU samples", error);
    if (sampling->sampler && sampler_kernel_note(sampling->sampler))
        recorder_add_note(recorder, sampler_kernel_note(sampling->sampler));
    return sampling;
}

void sampling_free(struct sampling *sampling)
{
    if (!sampling)
        return;
    sampler_free(sampling->sampler);
    sleep_sampler_free(sampling->sleeps);
    g_hash_table_destroy(sampling->waiting);
    g_hash_table_destroy(sampling->inspected);
    g_hash_table_destroy(sampling->inspectors);
    inspection_namer_free(sampling->namer);
    g_free(sampling);
}

void sampling_stop(struct sampling *sampling)
{
    if (!sampling || !sampling->sampler)
        return;
    g_hash_table_remove_all(sampling->waiting);
    sampler_stop(sampling->sampler);
}

void sampling_prepare(struct sampling *sampling)
{
    if (sampling->sampler)
        sampler_prepare(sampling->sampler);
}

void sampling_add(struct sampling *sampling, pid_t pid, const struct server *server)
{
    if (sampling->sleeps)
        g_hash_table_insert(sampling->waiting, GINT_TO_POINTER(pid), (void *)server);
}

void sampling_remove(struct sampling *sampling, pid_t pid)
{
    if (!sampling->sleeps || g_hash_table_remove(sampling->waiting, GINT_TO_POINTER(pid)))
        return;
    g_hash_table_remove(sampling->inspected, GINT_TO_POINTER(pid));
    sleep_sampler_remove(sampling->sleeps, pid);
    if (sampling->sampler)
        sampler_forget(sampling->sampler, pid);
}

/* NULL, with a note the first time, if its statements cannot be read. */
static struct inspector *inspector_of(struct sampling *sampling, const struct server *server)
{
    g_autoptr(GError) error = NULL;
    void *inspector = NULL;

    if (!server || g_hash_table_lookup_extended(sampling->inspectors, server, NULL, &inspector))
        return inspector;
    inspector = inspector_new(server, sampling->namer, &error);
    g_hash_table_insert(sampling->inspectors, (void *)server, inspector);
    if (error)
        recorder_add_note(sampling->recorder, error->message);
    else if (sampling->sampler && !sampler_makes_copies(sampling->sampler))
        recorder_add_note(sampling->recorder,
                          "Only statements that run for about 50 ms or more have plans, since the "
                          "BPF program that copies those of shorter ones could not be loaded. It "
                          "needs root, or CAP_BPF and CAP_PERFMON, and Linux 5.13.");
    return inspector;
}

static gboolean start_sampling(void *pid, void *server, void *context)
{
    struct sampling *sampling = context;
    struct inspector *inspector = inspector_of(sampling, server);
    g_autoptr(GError) error = NULL;

    if (inspector) {
        g_hash_table_insert(sampling->inspected, pid, inspector);
        sleep_sampler_add(sampling->sleeps, GPOINTER_TO_INT(pid), server, inspector);
    }
    if (sampling->sampler &&
        !sampler_watch_backend(sampling->sampler, GPOINTER_TO_INT(pid),
                               inspector ? inspector_layout(inspector) : NULL, &error) &&
        !sampling->refused_one) {
        recorder_note_error(sampling->recorder, "Some backends have no CPU samples", error);
        sampling->refused_one = true;
    }
    return true;
}

/* The time of the copying counts too, since the backend paid for that. */
static struct inspection *inspect(struct sampling *sampling, const struct sample *sample)
{
    struct inspector *inspector =
        g_hash_table_lookup(sampling->inspected, GINT_TO_POINTER(sample->pid));
    const struct tick_copy *copy = sample->memory.copy;
    struct inspection *inspection;
    uint64_t cpu_ns;

    if (!inspector ||
        !(copy ? copy->is_deep : allowance_permits(&sampling->allowance, sample->time_ns)))
        return NULL;
    cpu_ns = clock_read_ns(CLOCK_THREAD_CPUTIME_ID);
    inspection = inspector_at_sample(inspector, sample);
    allowance_charge(&sampling->allowance, sample->time_ns,
                     clock_read_ns(CLOCK_THREAD_CPUTIME_ID) - cpu_ns +
                         (copy ? copy->end_ns - copy->start_ns : 0));
    sampler_defer_copies(sampling->sampler, sampling->allowance.resume_ns);
    return inspection;
}

static void on_sample(void *context, const struct sample *sample)
{
    struct sampling *sampling = context;
    const struct tick_copy *copy = sample->memory.copy;
    struct ledger_sighting sighting = {
        .time_ns = sample->time_ns,
        .sample = sample,
        .inspected = {inspect(sampling, sample), sampler_period_ns(sampling->sampler), false},
        .activity = copy ? copy->text : NULL,
        .encoding = copy ? copy->encoding : 0,
        .is_executing = copy && copy->active_portal,
    };

    if (ledger_needs_file(sampling->ledger, sample))
        ledger_read_file(sampling->ledger, sample->pid, (int)sample->call.argument);
    ledger_sighting(sampling->ledger, sample->pid, &sighting);
    inspection_unref(sighting.inspected.inspection);
}

void sampling_start_pending(struct sampling *sampling)
{
    g_hash_table_foreach_remove(sampling->waiting, start_sampling, sampling);
}

void sampling_catch_up(struct sampling *sampling, struct ledger *ledger, uint64_t time_ns)
{
    if (!sampling->sampler || time_ns <= sampling->drained_ns)
        return;
    sampling->drained_ns = clock_now_ns();
    sampling->ledger = ledger;
    sampler_drain(sampling->sampler, on_sample, sampling);
}

void sampling_find_sleepers(struct sampling *sampling, struct ledger *ledger)
{
    if (sampling->sleeps)
        sleep_sampler_step(sampling->sleeps, ledger);
}

void sampling_note_poll(struct sampling *sampling, const struct poll_event *poll,
                        struct ledger *ledger)
{
    if (sampling->sleeps)
        sleep_sampler_note(sampling->sleeps, poll, ledger);
}

static void note_lost_frames(struct sampling *sampling)
{
    g_autofree char *note = g_strdup_printf(
        "Stacks reached their limit of %s different plans, nodes, function lines and relations, "
        "and leave out later ones. A finding may then not name its table.",
        COUNT(MAX_DISTINCT_PSEUDO_FRAMES));

    recorder_add_note(sampling->recorder, note);
    sampling->noted_lost_frames = true;
}

void sampling_update_facts(struct sampling *sampling, struct run_facts *facts)
{
    struct cpu_counts counts;

    if (!sampling->noted_lost_frames && inspection_namer_has_lost_frames(sampling->namer))
        note_lost_frames(sampling);
    facts->sample_period_ns = sampling->sampler ? (int64_t)sampler_period_ns(sampling->sampler) : 0;
    if (!sampling->sampler)
        return;
    facts->lost_samples = (int64_t)sampler_lost(sampling->sampler);
    if (sampler_counts(sampling->sampler, &counts)) {
        facts->cycles = (int64_t)counts.cycles;
        facts->instructions = (int64_t)counts.instructions;
    }
}

static void add_unnamed_module(void *stack, void *samples G_GNUC_UNUSED, void *modules)
{
    const struct frame *frame = ((const struct stack *)stack)->frames[0];

    if (!frame->named)
        g_hash_table_add(modules, (void *)frame->module);
}

static void note_package(void *module, void *unused G_GNUC_UNUSED, void *context)
{
    struct sampling *sampling = context;
    g_autofree char *package = sampler_symbol_package(sampling->sampler, module);

    if (package)
        recorder_add_symbol_package(sampling->recorder, module, package);
}

void sampling_note_packages(struct sampling *sampling)
{
    g_autoptr(GHashTable) modules = g_hash_table_new(g_str_hash, g_str_equal);

    PERIOD_FOREACH (statement, recorder_rollup(sampling->recorder), ENTRY_STATEMENT)
        if (statement->samples)
            g_hash_table_foreach(statement->samples, add_unnamed_module, modules);
    g_hash_table_foreach(modules, note_package, sampling);
}
