/* Makes a session's parts, connects them to each other, and frees them. */
#include <string.h>

#include "base/confine.h"
#include "recording/file_writer.h"
#include "session/session_notes.h"
#include "session/session_state.h"
#include "tracer/kernel_stacks.h"
#include "tracer/windows.h"

static void on_warning(void *context, const char *consequence, const GError *error)
{
    recorder_note_error(((struct session *)context)->recorder, consequence, error);
}

static void on_note(void *context, const char *sentence)
{
    recorder_add_note(((struct session *)context)->recorder, sentence);
}

static void on_start_over(void *context)
{
    struct session *session = context;

    recorder_start_over(session->recorder);
    aggregates_start_over(session->aggregates);
    memset(session->counted, 0, sizeof session->counted);
    session->interval_due_ns = UINT64_MAX;
    session->origin_ns = 0;
    session->environment.settings_due_ns = session->environment.clients_due_ns = 0;
    session->cpu_at_start_ns = session_own_cpu_ns(session);
    session_note_restart(session->recorder);
}

static void before_event(void *context, uint64_t time_ns)
{
    struct session *session = context;

    sampling_catch_up(session->sampling, session->ledger, time_ns);
}

static void on_joined(void *context, const struct watched_backend *backend)
{
    struct session *session = context;

    sampling_add(session->sampling, backend->pid, backend->server);
    relation_names_add_server(session->relation_names, backend->server);
    environment_add_backend(&session->environment, backend,
                            selection_names_pids(&session->options->selection));
}

static void on_joined_background(void *context, const struct watched_backend *process)
{
    struct session *session = context;

    background_monitor_add(session->background, process);
    if (g_str_equal(process->background_type, APPLY_WORKER))
        sampling_add(session->sampling, process->pid, process->server);
}

static void on_left(void *context, pid_t pid)
{
    background_monitor_remove(((struct session *)context)->background, pid);
    sampling_remove(((struct session *)context)->sampling, pid);
}

static void on_polled(void *context, const struct poll_event *poll)
{
    struct session *session = context;

    lock_sampler_note(&session->lock_sampler, poll);
    background_monitor_note_poll(session->background, poll);
    sampling_note_poll(session->sampling, poll, session->ledger);
}

/* The postmaster stands in for a backend that cannot be read in time. */
void session_add_server(struct session *session, const struct server *server)
{
    relation_names_add_server(session->relation_names, server);
    if (!session->environment.server)
        environment_add_backend(&session->environment,
                                &(struct watched_backend){server->postmaster, .server = server},
                                false);
}

static void on_brief(void *session, const struct server *server)
{
    session_add_server(session, server);
}

/* A list of every transaction cannot be estimated, and the poll engine follows no command. */
static bool may_fall_back(const struct session *session)
{
    const struct session_options *options = session->options;

    return session->engine->ops->is_cheap && !session_is_polled(session) &&
           !options->given_engine && !options->keep_transactions && !options->calls_only &&
           !options->selection.follows;
}

static bool start_engine(struct session *session, GError **error)
{
    const struct session_options *options = session->options;
    struct engine_request request = {options->engine, &options->selection, options->allowance > 0,
                                     options->keep_transactions || options->calls_only ||
                                         options->calls.text};
    struct chosen_engines chosen = {options->given_engine, NULL, NULL};

    if (!chosen.engine && !engine_choose(&request, &chosen, error))
        return false;
    session->engine = chosen.engine;
    session->windowed = chosen.windowed;
    session->engine_reason = chosen.reason;
    return true;
}

/* Only a run that was asked for windows cannot do without it. */
static bool start_supervisor(struct session *session, GError **error)
{
    struct engine *bpf = session->windowed ?: may_fall_back(session) ? session->engine : NULL;
    bool reads_stacks = !session->options->calls_only && kernel_stacks_are_readable();

    if (bpf || reads_stacks)
        session->supervisor = supervisor_new(bpf, session->windowed ? error : NULL);
    if (bpf && session->supervisor)
        session->windows = windows_new(bpf, session->supervisor);
    if (!session->options->calls_only)
        session->storage =
            storage_monitor_new(&session->environment, reads_stacks ? session->supervisor : NULL);
    return session->supervisor || !session->windowed;
}

static bool start_sampling(struct session *session)
{
    const struct session_options *options = session->options;
    unsigned hz = session_is_polled(session) && options->sample_hz_is_default ? SAMPLER_POLLED_HZ
                                                                              : options->sample_hz;

    return (session->sampling = sampling_new(options->calls_only ? 0 : hz, session->recorder));
}

static bool start_process_filter(struct session *session, GError **error)
{
    const struct session_options *options = session->options;
    /* ptrace is costly for a tracee, so where PIDs are named no other process is traced. */
    bool with_helpers = !options->calls_only && (session->engine->ops->is_cheap ||
                                                 !selection_names_pids(&options->selection));
    struct process_filter_options filter = {
        .selection = &options->selection,
        .servers = session->servers,
        .with_helpers = with_helpers,
        .sees_every_call = !options->calls.is_filter,
        .listener = {on_joined, on_left, on_warning, on_note, on_start_over, before_event,
                     on_polled, on_brief, .context = session},
    };

    filter.listener.joined_background = options->calls_only ? NULL : on_joined_background;
    session->facts.watches_helpers = with_helpers;
    session->filter = process_filter_new(&filter, session->engine, session->ledger, error);
    session->end_sampler = end_sampler_new(session->servers, session->filter, session->ledger);
    return session->filter != NULL;
}

static bool write_first_facts(struct session *session, GError **error)
{
    g_autoptr(GDateTime) now = g_date_time_new_now_utc();
    struct run_facts *facts = &session->facts;

    facts->tool_version = g_strdup(PGTXPROF_VERSION);
    facts->engine = g_strdup((session->windowed ?: session->engine)->ops->name);
    facts->command = g_strdup(session->options->command);
    facts->program = g_strdup(session->options->program);
    facts->started_at = g_date_time_format(now, "%FT%TZ");
    run_facts_describe_host(facts);
    facts->complete = false;
    facts->keeps_transactions = session->options->keep_transactions;
    session_note_limits(session->recorder, &session->options->calls, session->engine);
    session->cpu_at_start_ns = session_own_cpu_ns(session);
    session_update_facts(session);
    recorder_write_totals(session->recorder, facts);
    return !session->options->output ||
           recorder_move_to_file(session->recorder, session->options->output, error);
}

static bool check_output(struct session *session, GError **error)
{
    session->monitor = server_monitor_new(session->servers, session->options->output);
    return recording_file_check_path(session->options->output, error) &&
           server_monitor_check_room(session->monitor, error);
}

struct session *session_start(const struct session_options *options, GError **error)
{
    struct session *session = g_new0(struct session, 1);

    session->options = options;
    session->facts = run_facts_unknown();
    session->aggregates = aggregates_new(options->keep_transactions);
    session->aggregates->tags = options->tags ? sql_tags_new(options->tags) : NULL;
    session->ledger = ledger_new(session->aggregates);
    ledger_choose_calls(session->ledger, &options->calls);
    session->recorder = recorder_new();
    if (!options->output)
        recorder_set_limits(session->recorder, LIMITS_TO_SUMMARISE);
    session->environment = environment_new(session->recorder, &session->facts);
    if (!options->calls_only)
        session->activity =
            activity_monitor_new(&session->environment, session->aggregates, session->ledger);
    session->background = background_monitor_new(session->aggregates);
    session->progress.largest = ROW_NONE;
    if ((session->servers = selection_open_servers(&options->selection, error)) &&
        check_output(session, error) &&
        (session->relation_names = relation_names_new(
             &options->connection, options->connects_as_owner, session->servers, error)) &&
        start_engine(session, error) && start_supervisor(session, error) &&
        start_sampling(session) && write_first_facts(session, error) &&
        start_process_filter(session, error) && session_start_first_interval(session, error) &&
        session_step(session, error))
        return session;
    session_discard(session);
    session_free(session);
    return NULL;
}

void session_detach(struct session *session)
{
    sampling_stop(session->sampling);
    g_clear_pointer(&session->storage, storage_monitor_free);
    g_clear_pointer(&session->activity, activity_monitor_free);
    g_clear_pointer(&session->windows, windows_free);
    g_clear_pointer(&session->supervisor, supervisor_free);
    g_clear_pointer(&session->end_sampler, end_sampler_free);
    g_clear_pointer(&session->filter, process_filter_free);
    g_clear_pointer(&session->engine, engine_free);
    g_clear_pointer(&session->windowed, engine_free);
    g_clear_pointer(&session->ledger, ledger_free);
}

void session_free(struct session *session)
{
    if (!session)
        return;
    session_detach(session);
    recorder_free(session->recorder, session_has_subject(session));
    background_monitor_free(session->background);
    sampling_free(session->sampling);
    live_names_free(session->live_names);
    relation_names_free(session->relation_names);
    environment_clear(&session->environment);
    server_monitor_free(session->monitor);
    aggregates_free(session->aggregates);
    g_clear_pointer(&session->servers, g_ptr_array_unref);
    run_facts_clear(&session->facts);
    g_free(session->engine_reason);
    g_free(session);
}

bool session_follow(struct session *session, pid_t pid, GError **error)
{
    session->facts.counts_transactions = false;
    environment_set_machine(&session->environment, pid);
    sampling_prepare(session->sampling); /* a server that starts must be noticed at once */
    session->cpu_at_start_ns = session_own_cpu_ns(session);
    if (session->engine->ops->follow_command(session->engine, pid,
                                             session->options->calls.is_filter, error))
        return true;
    return *error ? false : failed(error, "the command was killed before it could start");
}

void session_note_failure(struct session *session, int status)
{
    session->facts.command_status = status;
}

enum engine_choice session_engine(const struct session *session)
{
    if (session_is_polled(session) && !session->windowed)
        return ENGINE_POLL;
    return session->engine->ops->is_cheap ? ENGINE_BPF : ENGINE_PTRACE;
}

const char *session_engine_reason(const struct session *session)
{
    return session->engine_reason;
}

bool session_will_connect_as_owner(const struct session *session)
{
    return relation_names_will_connect_as_owner(session->relation_names);
}

unsigned session_needs(const struct session *session)
{
    const struct session_options *options = session->options;

    return NEED_INSPECT | (session_engine(session) == ENGINE_BPF ? NEED_BPF_MAPS : 0) |
           (session->facts.sample_period_ns > 0 ? NEED_SAMPLE | NEED_BPF_MAPS : 0) |
           (options->output ? NEED_WRITE : 0) |
           (options->selection.follows ? NEED_NEW_SERVERS : 0) |
           (connection_is_given(&options->connection) ? NEED_CONNECT : 0);
}
