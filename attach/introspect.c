/*
 * Fills in a server's layout from its exported symbols, from statics.h and from the table of struct
 * offsets, and notes what could not be found.
 */
#include "attach/backend.h"
#include "attach/build.h"
#include "attach/statics.h"

#define FIELD(name) offsetof(struct pg_layout, name)

static const struct {
    size_t field;
    const char *symbol;
    const char *loss;
} exported[] = {
    {FIELD(exiting), "proc_exit_inprogress", "a backend's exit is not told from its work"},
    {FIELD(backend_type), "MyBackendType", "helper processes are not told from backends"},
    {FIELD(parallel_worker), "ParallelWorkerNumber", "parallel workers are not recognised"},
    {FIELD(worker_entry), "MyBgworkerEntry", "parallel workers are not matched to their leaders"},
    {FIELD(query_string), "debug_query_string", "running statements may go unnamed"},
    {FIELD(port), "MyProcPort",
     "a client's socket, database and user are unknown, and run watches every new backend"},
    {FIELD(application_name), "application_name", "application names are unknown"},
    {FIELD(wal_usage), "pgWalUsage", "the volume of WAL is unknown"},
    {FIELD(commit_delay), "CommitDelay", "commit_delay is not told from other sleeps"},
    {FIELD(critical_section), "CritSectionCount", "commit_delay is not told from other sleeps"},
    {FIELD(active_portal), "ActivePortal", "a statement's text is redacted until it finishes"},
    {FIELD(interrupt_holdoff), "InterruptHoldoffCount", "most statements stay redacted"},
};

static const struct {
    size_t field;
    const char *variable;
    const char *loss;
} unexported[STATIC_COUNT] = {
    [STATIC_NEXT_XACT_ID] = {FIELD(next_xact_id), "transaction counter",
                             "transactions cannot be counted from memory"},
    [STATIC_BLOCK_STATE] = {FIELD(block_state), "transaction state",
                            "waits inside a transaction are not told from idle time"},
    [STATIC_STATEMENT_START] = {FIELD(statement_start), "statement start time",
                                "one statement may not be told from the next"},
    [STATIC_XACT_START] = {FIELD(xact_start), "transaction start time",
                           "long transactions are timed only if every call is traced"},
    [STATIC_RECV_POINTER] = {FIELD(recv_pointer), "receive buffer position",
                             "pipelined statements may be merged"},
    [STATIC_RECV_LENGTH] = {FIELD(recv_length), "receive buffer length",
                            "pipelined statements may be merged"},
    [STATIC_STATUS_ENTRY] = {FIELD(status_entry), "status entry",
                             "finished statements may go unnamed"},
    [STATIC_CLIENT_ENCODING] = {FIELD(client_encoding), "client encoding",
                                "statements are taken to be in UTF-8"},
    [STATIC_SERVER_ENCODING] = {FIELD(server_encoding), "server encoding",
                                "statements under TLS are taken to be in the client's"},
};

#define add_gap(server, ...) g_ptr_array_add((server)->gaps, g_strdup_printf(__VA_ARGS__))

static void find_exported(struct server *server)
{
    for (size_t i = 0; i < G_N_ELEMENTS(exported); i++) {
        guint64 address = build_address(server->build, exported[i].symbol);

        G_STRUCT_MEMBER(__u64, &server->layout, exported[i].field) = address;
        if (!address)
            add_gap(server, "This build does not export %s, so %s.", exported[i].symbol,
                    exported[i].loss);
    }
}

static void find_abort_signature(struct server *server, const struct statics *statics)
{
    struct pg_layout *layout = &server->layout;

    if (!statics->abort_sets_signal_mask) {
        add_gap(server, "This build's abort path was not recognised, so aborts are not counted.");
        return;
    }
    layout->abort_signal_mask = build_address(server->build, "UnBlockSig");
    layout->resource_owner = build_address(server->build, "CurrentResourceOwner");
    layout->top_resource_owner = build_address(server->build, "TopTransactionResourceOwner");
    layout->failed_block_state = statics->failed_block_state;
}

static void find_unexported(struct server *server)
{
    g_autoptr(GError) error = NULL;
    struct statics statics;

    if (!statics_find(server->build->binary, &statics, &error))
        add_gap(server, "The server's binary could not be searched for its variables: %s.",
                error->message);
    for (int i = 0; i < STATIC_COUNT; i++) {
        if (statics.addresses[i])
            G_STRUCT_MEMBER(__u64, &server->layout, unexported[i].field) =
                server->build->bias + statics.addresses[i];
        else
            add_gap(server, "This build's %s was not found, so %s.", unexported[i].variable,
                    unexported[i].loss);
    }
    find_abort_signature(server, &statics);
}

/* Without these, a reply or an active portal could be credited to the wrong statement. */
static void check_acceptance_is_visible(struct server *server)
{
    struct pg_layout *layout = &server->layout;

    if (layout->query_string && layout->recv_pointer && layout->recv_length)
        return;
    layout->active_portal = layout->interrupt_holdoff = 0;
    add_gap(server, "This build does not show which statements it accepts, so most stay redacted.");
}

static bool any_name(const char *const *names, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (names[i])
            return true;
    return false;
}

static void learn_wait_names(struct server *server)
{
    struct wait_names *wait_names = &server->build->wait_names;
    g_autoptr(GError) error = NULL;

    if (!wait_names_learn(server->build->binary, wait_names, &error))
        add_gap(server, "The server's binary could not be asked for its names: %s.",
                error->message);
    if (!any_name(wait_names->wait_classes, WAIT_CLASSES))
        add_gap(server, "This build did not name its wait events, so they are shown by number.");
    if (!any_name(wait_names->process_types, PROCESS_TYPES)) {
        server->layout.backend_type = 0;
        add_gap(server, "This build did not name its process types, so helpers go unnamed.");
    }
    if (!wait_names->lock_conflicts[1])
        add_gap(server, "This build did not say which locks conflict, so holders are unknown.");
}

/* Before 14, track_activities turns off wait events too. */
static void check_tracking(struct server *server)
{
    struct build *build = server->build;
    guint8 tracks;

    if (build->offsets.proc_wait_event &&
        backend_read(server->postmaster, build_address(build, "pgstat_track_activities"), &tracks,
                     sizeof tracks) &&
        !tracks) {
        build->offsets.proc_wait_event = 0;
        add_gap(server, "This version has no wait events while track_activities is off; turn it "
                        "on, and reload.");
    }
}

static void look_up_offsets(struct server *server)
{
    struct build *build = server->build;

    build->my_proc = build_address(build, "MyProc");
    if (!build->my_proc)
        add_gap(server, "This build does not export MyProc, so lock holders are unknown.");
    if (process_offsets_for(server->major, &build->offsets)) {
        check_tracking(server);
        build_check_offsets(server);
        if (build->offsets.proc_pid)
            activity_offsets_for(server->major, &build->activity);
        build->error_context_stack = build_address(build, "error_context_stack");
    } else {
        add_gap(server,
                "The structs of PostgreSQL %s are not known, so lock holders, database and user "
                "names and the text of finished statements cannot be read.",
                server->version);
    }
    if (server->layout.status_entry) {
        server->layout.status_activity_offset = build->offsets.status_activity;
        server->layout.status_state_offset = build->activity.status_state;
        server->layout.active_state = build->activity.state_running;
        server->layout.active_time = build_address(build, "pgStatActiveTime");
    }
    if (server->layout.port) {
        server->layout.port_database_offset = build->offsets.port_database;
        server->layout.port_user_offset = build->offsets.port_user;
        server->layout.port_application_offset = build->offsets.port_application;
    }
}

static void find_wait_event(struct server *server)
{
    const struct build *build = server->build;
    struct pg_layout *layout = &server->layout;

    layout->wait_event_base = build_address(build, "my_wait_event_info");
    if (!layout->wait_event_base && build->my_proc && build->offsets.proc_wait_event) {
        layout->wait_event_base = build->my_proc;
        layout->wait_event_offset = build->offsets.proc_wait_event;
    }
    if (!layout->wait_event_base)
        add_gap(server, "This build's wait event was not found, so waits are told apart by their "
                        "system calls alone.");
}

void build_introspect(struct server *server)
{
    server->major = g_ascii_strtoll(server->version, NULL, 10);
    /* Nothing else can be trusted until start-up is over, and the socket then carries passwords. */
    server->layout.processing_mode = build_address(server->build, "Mode");
    if (server->layout.processing_mode) {
        find_exported(server);
        find_unexported(server);
        check_acceptance_is_visible(server);
        learn_wait_names(server);
        look_up_offsets(server);
        find_wait_event(server);
        build_find_work(server);
    } else {
        add_gap(server, "This build hides PostgreSQL's variables, so only calls, files and times "
                        "are known: no transactions, statements or wait events. Waits, for the "
                        "client too, are in the row other, and run watches every new process.");
    }
    if (build_hides_process_types(server))
        add_gap(server, "Helpers cannot be told from backends in this build, so every process "
                        "that is watched counts as a backend; name PIDs to choose.");
}
