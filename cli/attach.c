/* pgtxprof attach: watches running backends. */
#include "cli/signals.h"
#include "cli/watch.h"
#include "reports/figures.h"

#define LARGEST_PID (1 << 30)

enum {
    KEY_ALL = FIRST_OWN_KEY,
    KEY_APP,
    KEY_DATABASE,
    KEY_USER,
};

/* As strace takes them: several may be joined by commas or white space. */
static void add_pids(const struct argp_state *state, GArray *pids, const char *text)
{
    g_auto(GStrv) words = g_strsplit_set(text, ", \t\r\n", -1);
    guint before = pids->len;

    for (char **word = words; *word; word++) {
        int64_t pid;

        if (!**word)
            continue;
        if (!parse_number(*word, 1, LARGEST_PID, &pid))
            usage_error(state, "\"%s\" is not a PID; find one with SELECT pg_backend_pid()", *word);
        g_array_append_vals(pids, &(pid_t){(pid_t)pid}, 1);
    }
    if (pids->len == before)
        usage_error(state, "\"%s\" is not a PID; find one with SELECT pg_backend_pid()", text);
}

static void check_selection(const struct argp_state *state, struct selection *selection)
{
    const char *pgdata = g_getenv("PGDATA");

    if (selection_names_pids(selection) && selection_is_by_identity(selection))
        usage_error(state,
                    "give PIDs or choose with --all, --app, --database and --user, not both");
    if (!selection_names_pids(selection) && !selection_is_by_identity(selection))
        usage_error(state, "say what to watch: PIDs, --all, --app, --database or --user");
    if (selection->all && !selection->data_dir && pgdata && *pgdata)
        selection->data_dir = pgdata;
}

static error_t parse_option(int key, char *text, struct argp_state *state)
{
    struct watch_arguments *arguments = state->input;
    struct selection *selection = &arguments->session.selection;

    switch (key) {
    case ARGP_KEY_INIT:
        state->child_inputs[0] = state->child_inputs[1] = arguments;
        break;
    case 'p':
    case ARGP_KEY_ARG:
        add_pids(state, selection->pids, text);
        break;
    case KEY_ALL:
        selection->all = true;
        break;
    case 'D':
        selection->data_dir = text;
        break;
    case KEY_APP:
        selection->application = text;
        break;
    case KEY_DATABASE:
        selection->database = text;
        break;
    case KEY_USER:
        selection->user = text;
        break;
    case 'c':
        arguments->session.calls_only = true;
        break;
    case ARGP_KEY_END:
        check_selection(state, selection);
        break;
    default:
        return ARGP_ERR_UNKNOWN;
    }
    return 0;
}

static const struct argp_option options[] = {
    {NULL, 0, NULL, 0, "What to watch:", 1},
    {"pid", 'p', "PID", 0, "this backend; may be repeated", 0},
    {"all", KEY_ALL, NULL, 0, "every backend of a server, and those to come", 0},
    {"pgdata", 'D', "PGDATA", 0, "only the server in this data directory", 0},
    {"app", KEY_APP, "NAME", 0, "backends with this application_name", 0},
    {"database", KEY_DATABASE, "NAME", 0, "backends in this database", 0},
    {"user", KEY_USER, "NAME", 0, "backends of this role", 0},
    {"summary-only", 'c', NULL, 0, "print only the table of strace -c -w", 0},
    {0},
};

static const struct argp argp = {
    options,
    parse_option,
    "PID...\n--all -D PGDATA\n--app NAME",
    "Watch running backends until Ctrl-C, then report where their time went.",
    (const struct argp_child[]){{&watch_argp, 0, "How:", 2},
                                {&connection_argp, 0, "A connection, to name relation files:", 3},
                                {0}},
    NULL,
    NULL,
};

static bool is_done(void *context G_GNUC_UNUSED, struct session *session)
{
    return signals_stop_requested() || session_is_over(session);
}

int attach_main(int argc, char **argv)
{
    g_autoptr(GArray) pids = g_array_new(false, false, sizeof(pid_t));
    struct watch_arguments arguments = {.session = {.command = "attach", .selection.pids = pids}};
    g_autoptr(GError) error = NULL;
    struct recording *recording;
    struct session *session;
    const char *format;
    unsigned backends;
    int status;

    parse_arguments(&argp, argc, argv, 0, &arguments);
    signals_install();
    if (!(session = watch_start(&arguments, &error)))
        return say_failure(error);
    backends = session_progress(session).backends;
    say("watching %u backend%s%s; Ctrl-C ends with the report", backends, plural(backends),
        pids->len ? "" : " and any new ones");
    recording = watch_until(session, arguments.limit_ns, is_done, NULL, &error);
    format = arguments.session.calls_only ? "syscalls" : "text";
    status = recording ? watch_report(&arguments, recording, format)
                       : watch_report_failure(&arguments, session, error, format);
    recording_free(recording);
    session_free(session);
    return status;
}
