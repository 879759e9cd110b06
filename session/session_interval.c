/* Turns each interval of a session into a period, which it records and publishes. */
#include "attach/backend.h"
#include "recording/period_facts.h"
#include "session/session_state.h"

void session_update_facts(struct session *session)
{
    struct run_facts *facts = &session->facts;
    const struct aggregates *aggregates = session->aggregates;

    facts->duration_ns = (int64_t)(aggregates->last_ns - session->origin_ns);
    facts->own_cpu_ns = (int64_t)(session_own_cpu_ns(session) - session->cpu_at_start_ns);
    facts->counts_aborts = session->engine->counts_aborts;
    facts->lost_events =
        MAX(facts->lost_events, (int64_t)session->engine->ops->lost(session->engine));
    sampling_update_facts(session->sampling, facts);
}

/* Time is counted from the first backend, however long the command takes to connect. */
bool session_start_first_interval(struct session *session, GError **error)
{
    if (!process_filter_poll(session->filter, POLL_ALL, error))
        return false;
    if (!session->aggregates->first_ns)
        return true;
    /* Parallel workers serve a watched backend, so none of their time came before it. */
    PERIOD_FOREACH (helpers, session->aggregates->period, ENTRY_HELPER)
        if (!g_str_equal(helpers->subject.helper_type, PARALLEL_WORKER))
            tally_reset(&helpers->tally);
    session->origin_ns = session->interval_start_ns = session->aggregates->first_ns;
    session->interval_due_ns = session->origin_ns + session->options->interval_ns;
    recorder_set_origin(session->recorder, session->origin_ns);
    if (session->windowed)
        windows_start(session->windows, session->options->allowance, session->aggregates,
                      session->filter, &session->options->calls);
    recorder_add_clock_reading(session->recorder, clock_reading_now());
    return true;
}

static void update_progress(struct session_progress *progress, const struct period *period,
                            const struct tally *total)
{
    progress->per_second = (double)total->counts[COUNT_TRANSACTIONS] * NS_PER_S /
                           (double)(period->end_ns - period->start_ns);
    progress->largest = tally_largest_row(total, false);
    if (progress->largest != ROW_NONE)
        progress->share = (double)total->row_ns[progress->largest] / (double)tally_total_ns(total);
}

static GHashTable *update_live_names(struct session *session, const struct tally *total)
{
    if (!session->options->is_live_view || !session->options->connects_as_owner ||
        !session->environment.server)
        return NULL;
    if (!session->live_names)
        session->live_names = live_names_new(session->relation_names);
    return live_names_update(session->live_names, total, session->recorder);
}

static void publish(struct session *session, const struct period *period)
{
    g_autoptr(Period) totals = period_new(false);
    const struct tally *total;

    period_merge_totals(totals, period);
    total = &period_rest(totals, ENTRY_CLIENTS, NULL)->tally;
    update_progress(&session->progress, period, total);
    if (session->options->on_interval)
        session->options->on_interval(session->options->context,
                                      &(struct session_interval){period, &session->facts,
                                                                 update_live_names(session, total),
                                                                 session->recorder});
}

/* A client can change its application name at any time, but only by running a statement. */
static void refresh_identities(struct session *session, const struct period *period)
{
    const GArray *backends = process_filter_backends(session->filter);
    g_autoptr(GHashTable) active = g_hash_table_new(NULL, NULL);
    struct pg_identity identity;

    PERIOD_FOREACH (backend, period, ENTRY_BACKEND)
        if (backend->tally.counts[COUNT_EXECUTIONS] || backend->tally.counts[COUNT_TRANSACTIONS])
            g_hash_table_insert(active, GINT_TO_POINTER(backend->subject.pid),
                                backend->subject.identity->application);
    for (guint i = 0; i < backends->len; i++) {
        const struct watched_backend *backend = &g_array_index(backends, struct watched_backend, i);
        const char *name = g_hash_table_lookup(active, GINT_TO_POINTER(backend->pid));

        if (name && backend_is_renamed(&backend->server->layout, backend->pid, name) &&
            backend_identify(&backend->server->layout, backend->pid, &identity))
            ledger_set_identity(session->ledger, backend->pid, &identity);
    }
}

static void complete_period(struct session *session, struct period *period)
{
    period->load = machine_measure(session->environment.machine);
    if (session->storage)
        storage_monitor_complete(session->storage, period);
    session_update_facts(session);
    period_count_facts(period, &session->facts, session->counted);
    period->counts[session_is_polled(session) ? PERIOD_POLLED_NS : PERIOD_TRACED_NS] =
        period->end_ns - period->start_ns;
    period->counts[PERIOD_TRACED_CALLS] = process_filter_take_calls(session->filter);
    if (session->windowed)
        windows_complete(session->windows, period, (double)MAX(session->facts.cores, 1));
    environment_reread_settings(&session->environment, process_filter_backends(session->filter));
    period_set_settings(period, session->environment.settings);
}

void session_close_interval(struct session *session, uint64_t end_ns)
{
    g_autoptr(Period) period = NULL;

    if (session->activity)
        activity_monitor_flush(session->activity);
    period = ledger_close_period(session->ledger, session->interval_start_ns, end_ns);
    complete_period(session, period);
    refresh_identities(session, period);
    publish(session, period);
    if (!session->options->is_endless) {
        recorder_add_period(session->recorder, period);
        recorder_write_totals(session->recorder, &session->facts);
    }
    session->interval_start_ns = end_ns;
    while (session->interval_due_ns < end_ns + session->options->interval_ns / 2)
        session->interval_due_ns += session->options->interval_ns;
}
