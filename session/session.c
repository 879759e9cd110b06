/* What a session does at each step, and how it ends. */
#include "session/session.h"

#include "session/session_notes.h"
#include "session/session_state.h"
#include "tracer/windows.h"

#define HURRIED_STEP_NS (4 * NS_PER_MS)
#define WINDOW_STEP_NS (120 * NS_PER_MS) /* at most, or its rings could fill */
#define RESCAN_EVERY_NS NS_PER_S
#define OVERLOAD_ALLOWANCE 0.05

static bool check_health(struct session *session, GError **error)
{
    if (session->origin_ns) {
        recorder_add_clock_reading(session->recorder, clock_reading_now());
        session_note_crashes(session->recorder, session->ledger);
    }
    session_note_tls(session->recorder, session->aggregates);
    if (session->options->calls.text || session_is_polled(session) ||
        engine_watchdog_check(&session->watchdog, session->filter, session->engine,
                              session->aggregates, error))
        return true;
    /* With no event at all, the recording would look like that of an idle server. */
    if (!session->watchdog.events)
        session_discard(session);
    return false;
}

/* An interval ends with its events. Handling them can take long, as when symbols are read. */
static uint64_t events_end_ns(const struct session *session)
{
    return MAX(process_filter_polled_ns(session->filter), session->aggregates->last_ns);
}

/* From here on it polls, and traces only windows. */
static void fall_back(struct session *session)
{
    process_filter_poll(session->filter, POLL_ALL, NULL);
    session_close_interval(session, events_end_ns(session));
    session_note_overload(session->recorder);
    session->windowed = session->engine;
    bpf_engine_use_windows(session->windowed);
    session->engine = poll_engine_new(session->options->selection.own_clients, session->windowed);
    process_filter_switch_to(session->filter, session->engine);
    windows_start(session->windows, OVERLOAD_ALLOWANCE, session->aggregates, session->filter,
                  &session->options->calls);
    process_filter_poll(session->filter, POLL_ALL, NULL);
}

static void sample_storage(struct session *session)
{
    if (session->storage && session->origin_ns)
        storage_monitor_step(session->storage);
}

static void sample_background(struct session *session)
{
    bool may_run = !session->options->calls_only &&
                   !(session_is_polled(session) && poll_engine_is_dormant(session->engine));
    const struct server *server = background_monitor_step(
        session->background, may_run ? process_filter_backends(session->filter) : NULL);

    if (server)
        session_add_server(session, server);
}

/* Waking disturbs short waits, so what must sample them goes first. */
static bool take_events(struct session *session, enum poll_depth depth, GError **error)
{
    bool polls_alone = session_is_polled(session) && !session->windowed;

    if (!polls_alone)
        sample_storage(session);
    if (!session->options->calls_only && !session_is_polled(session))
        lock_sampler_run(&session->lock_sampler, process_filter_backends(session->filter),
                         session->ledger);
    sampling_start_pending(session->sampling);
    if (!session_is_polled(session))
        sampling_find_sleepers(session->sampling, session->ledger);
    if (!process_filter_poll(session->filter, depth, error))
        return false;
    if (polls_alone)
        sample_storage(session);
    sample_background(session);
    lock_sampler_follow_notes(&session->lock_sampler, session->filter, session->ledger);
    if (session->activity && session->origin_ns)
        activity_monitor_step(session->activity, session->lock_sampler.seen_ns);
    if (session->windowed && session->origin_ns)
        windows_step(session->windows, session->engine, session->recorder);
    else if (session->windows && session->origin_ns &&
             overload_check(&session->overload, session->engine))
        fall_back(session);
    return true;
}

static bool step(struct session *session, GError **error)
{
    uint64_t now_ns = clock_now_ns();
    bool closes = session->origin_ns && now_ns >= session->interval_due_ns, commits = closes;
    bool is_waiting =
        session_is_polled(session) && !session->origin_ns && now_ns >= session->rescan_due_ns;

    if (!take_events(session, closes || is_waiting ? POLL_QUIET : POLL_FINISHED, error))
        return false;
    if (is_waiting && !session->aggregates->first_ns) /* polls add up until a period is closed */
        period_free(ledger_close_period(session->ledger, now_ns, now_ns));
    sampling_catch_up(session->sampling, session->ledger, now_ns); /* if there was no event */
    if (!session->origin_ns && session->aggregates->first_ns &&
        !session_start_first_interval(session, error))
        return false;
    if (session->origin_ns)
        recorder_add_transactions(session->recorder, session->aggregates->finished);
    if (closes && now_ns >= session->interval_due_ns) { /* unless it has just started over */
        session_close_interval(session, events_end_ns(session));
        recorder_write_interim_details(session->recorder);
    }
    if (session->origin_ns &&
        !(session_is_polled(session) && poll_engine_is_dormant(session->engine)))
        environment_find_clients(&session->environment, process_filter_backends(session->filter),
                                 session->origin_ns);
    if (now_ns >= session->rescan_due_ns) {
        /* The first scan has only just been made, and a stopped server's PID may be reused. */
        if (session->rescan_due_ns && !server_monitor_all_have_stopped(session->monitor))
            process_filter_rescan(session->filter);
        session->rescan_due_ns = now_ns + RESCAN_EVERY_NS;
        if (!check_health(session, error) || !server_monitor_check_room(session->monitor, error))
            return false;
        /* Notes should not wait for the end of a long interval. */
        commits |= !session->origin_ns || session->interval_due_ns > session->rescan_due_ns;
    }
    return !commits || recorder_commit(session->recorder, false, error);
}

/* Detaches, and writes what is still only in the aggregates. */
static bool finalize(struct session *session, bool complete, GError **error)
{
    ledger_finish(session->ledger);
    session_close_interval(session, clock_now_ns()); /* so that it holds the last notes */
    session_detach(session);
    sampling_note_packages(session->sampling);
    session->facts.complete = complete;
    recorder_add_transactions(session->recorder, session->aggregates->finished);
    recorder_write_details(session->recorder);
    recorder_write_totals(session->recorder, &session->facts);
    return recorder_commit(session->recorder, false, error);
}

/* Detaches after a failure, so that the server does not pay for unread events. Returns false. */
static bool abandon(struct session *session)
{
    process_filter_poll(session->filter, POLL_ALL, NULL);
    if (session->origin_ns)
        finalize(session, false, NULL);
    session_detach(session);
    return false;
}

bool session_step(struct session *session, GError **error)
{
    return step(session, error) || abandon(session);
}

uint64_t session_pause_ns(const struct session *session)
{
    uint64_t now_ns = clock_now_ns();
    uint64_t step_ns =
        session_is_polled(session) ? poll_engine_pause_ns(session->engine) : SESSION_STEP_NS;

    if (session->windowed && windows_need_a_step(session->windows))
        step_ns = MIN(step_ns, WINDOW_STEP_NS);
    if (process_filter_is_hurried(session->filter))
        step_ns = HURRIED_STEP_NS;
    if (!session->origin_ns)
        return step_ns;
    return session->interval_due_ns > now_ns ? MIN(session->interval_due_ns - now_ns, step_ns) : 0;
}

/* The last sample shares its waking with the next step. */
void session_sleep(struct session *session, uint64_t pause_ns)
{
    uint64_t reach_ns =
        session->windowed && session->origin_ns ? windows_reach_ns(session->windows) : 0;
    unsigned samples = reach_ns ? end_sampler_count(session->end_sampler, pause_ns) : 0;
    struct timespec part = {.tv_nsec = (long)(pause_ns / MAX(samples, 1))};

    while (nanosleep(&part, NULL) == 0 && samples) {
        end_sampler_run(session->end_sampler, reach_ns);
        if (!--samples)
            break;
    }
}

bool session_trace_now(struct session *session, uint64_t length_ns)
{
    return session->windowed && windows_request(session->windows, length_ns);
}

bool session_is_over(const struct session *session)
{
    return process_filter_is_finished(session->filter) ||
           (!process_filter_backends(session->filter)->len &&
            server_monitor_all_have_stopped(session->monitor));
}

struct session_progress session_progress(const struct session *session)
{
    struct session_progress progress = session->progress;

    progress.backends = process_filter_count(session->filter);
    progress.is_pooled = process_filter_is_pooled(session->filter);
    progress.transactions = session->aggregates->transactions;
    return progress;
}

static void explain_emptiness(const struct session *session, GError **error)
{
    if (server_monitor_all_have_stopped(session->monitor))
        set_error(error, "the server stopped before any backend was watched, so there is nothing "
                         "to report; try again once it is running");
    else
        selection_explain_no_match(&session->options->selection, error);
}

struct recording *session_finish(struct session *session, GError **error)
{
    if (!step(session, error) || !process_filter_poll(session->filter, POLL_ALL, error) ||
        !check_health(session, error)) {
        abandon(session);
        return NULL;
    }
    if (!session->origin_ns) {
        session_discard(session);
        explain_emptiness(session, error);
        session_detach(session);
        return NULL;
    }
    if (!session->options->is_endless)
        session_note_ending(
            session->recorder,
            server_monitor_has_stopped(session->monitor, session->environment.server),
            selection_names_pids(&session->options->selection) && session_is_over(session));
    if (!finalize(session, true, error))
        return NULL;
    g_clear_pointer(&session->live_names, live_names_free);
    if (!session->options->is_live_view || session->options->output)
        relation_names_record(session->relation_names, session->recorder);
    if (!recorder_commit(session->recorder, true, error))
        return NULL;
    return recording_read(recorder_database(session->recorder), "the recording", false, error);
}

struct recording *session_salvage(struct session *session)
{
    struct database *database = recorder_database(session->recorder);
    struct recording *recording;

    database_recover(database);
    recording = recording_read(database, "the recording", false, NULL);
    if (recording && (!recording->intervals->len || !session_has_subject(session)))
        g_clear_pointer(&recording, recording_free);
    return recording;
}
