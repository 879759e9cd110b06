#include "session/end_sampler.h"

#include "attach/backend.h"
#include "attach/build.h"
#include "attach/copied.h"
#include "session/sampler_pace.h"
#include "tracer/poll/status_copy.h"

#define CPU_SHARE 0.003
#define LEAST_GAP_NS (30 * NS_PER_MS)
#define MOST_COPIED_BYTES (4 << 20)
#define MOST_READS 6 /* those that end together are much alike */

struct end_sampler {
    const GPtrArray *servers;
    const struct process_filter *filter;
    struct ledger *ledger;
    GHashTable *addresses; /* of the backends' entries, by PID */
    struct sampler_pace pace;
};

struct candidate {
    const struct watched_backend *backend;
    struct status_mark status;
    uint64_t end_ns;
};

struct end_sampler *end_sampler_new(const GPtrArray *servers, const struct process_filter *filter,
                                    struct ledger *ledger)
{
    return g_memdup2(&(struct end_sampler){servers, filter, ledger, g_hash_table_new(NULL, NULL),
                                           .pace.share = CPU_SHARE},
                     sizeof(struct end_sampler));
}

void end_sampler_free(struct end_sampler *sampler)
{
    if (!sampler)
        return;
    g_hash_table_destroy(sampler->addresses);
    g_free(sampler);
}

unsigned end_sampler_count(const struct end_sampler *sampler, uint64_t pause_ns)
{
    double gap_ns = MAX(pace_mean_pause_ns(&sampler->pace), LEAST_GAP_NS);

    return (unsigned)((double)pause_ns / gap_ns + g_random_double());
}

static guint64 address_of(struct end_sampler *sampler, const struct watched_backend *backend)
{
    void *key = GINT_TO_POINTER(backend->pid);
    void *address = g_hash_table_lookup(sampler->addresses, key);

    if (!address) {
        address = GSIZE_TO_POINTER(
            backend_read_pointer(backend->pid, backend->server->layout.status_entry));
        g_hash_table_insert(sampler->addresses, key, address);
    }
    return GPOINTER_TO_SIZE(address);
}

/* Zero unless it is idle outside a transaction. An entry's count of changes is odd during one. */
static uint64_t idle_since_ns(struct end_sampler *sampler, const struct watched_backend *backend,
                              const char *entry)
{
    const struct server *server = backend->server;

    if (!entry || copied_u32(entry, 0) % 2)
        return 0;
    if (copied_u32(entry, STATUS_PID_OFFSET) != (guint32)backend->inner_pid) {
        g_hash_table_remove(sampler->addresses, GINT_TO_POINTER(backend->pid));
        return 0;
    }
    return copied_u32(entry, server->layout.status_state_offset) ==
                   server->build->activity.state_idle
               ? backend_time_ns((gint64)copied_u64(entry, PG_STATE_START_OFFSET))
               : 0;
}

static GArray *find_ends(struct end_sampler *sampler, const struct server *server,
                         uint64_t reach_ns)
{
    const GArray *backends = process_filter_backends(sampler->filter);
    GArray *ends = g_array_sized_new(false, false, sizeof(struct candidate), backends->len);
    struct status_copy copy = {0};
    uint64_t from_ns;

    for (guint i = 0; i < backends->len; i++) {
        struct candidate each = {.backend = &g_array_index(backends, struct watched_backend, i)};

        if (each.backend->server != server)
            continue;
        each.status.address = address_of(sampler, each.backend);
        status_copy_include(&copy, &each.status);
        g_array_append_val(ends, each);
    }
    from_ns = clock_now_ns() - reach_ns;
    status_copy_read(&copy, server, MOST_COPIED_BYTES);
    for (guint i = ends->len; i-- > 0;) {
        struct candidate *each = &g_array_index(ends, struct candidate, i);

        each->end_ns =
            idle_since_ns(sampler, each->backend, status_copy_entry(&copy, &each->status));
        if (each->end_ns <= from_ns)
            g_array_remove_index_fast(ends, i);
    }
    status_copy_clear(&copy);
    return ends;
}

static void sample_server(struct end_sampler *sampler, const struct server *server,
                          uint64_t reach_ns)
{
    g_autoptr(GArray) ends = find_ends(sampler, server, reach_ns);
    guint stride = MAX((ends->len + MOST_READS - 1) / MOST_READS, 1);

    for (guint i = g_random_int() % stride; i < ends->len; i += stride) {
        const struct candidate *end = &g_array_index(ends, struct candidate, i);
        pid_t pid = end->backend->pid;
        uint64_t start_ns =
            backend_time_ns((gint64)backend_read_pointer(pid, server->layout.xact_start));

        if (start_ns && start_ns < end->end_ns) /* or it has started another since */
            ledger_sampled_latency(sampler->ledger, pid, end->end_ns - start_ns, stride);
    }
}

void end_sampler_run(struct end_sampler *sampler, uint64_t reach_ns)
{
    uint64_t cpu_ns = clock_read_ns(CLOCK_THREAD_CPUTIME_ID);

    if (g_hash_table_size(sampler->addresses) > 2 * process_filter_backends(sampler->filter)->len)
        g_hash_table_remove_all(sampler->addresses);
    for (guint i = 0; i < sampler->servers->len; i++) {
        const struct server *server = sampler->servers->pdata[i];

        if (server->layout.status_state_offset && server->layout.xact_start)
            sample_server(sampler, server, reach_ns);
    }
    pace_next_pause_ns(&sampler->pace, cpu_ns);
}
