/* pgtxprof demo: profiles one-row commits on a scratch server. */
#include <errno.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "cli/signals.h"
#include "cli/watch.h"
#include "load/cluster.h"
#include "load/commits.h"
#include "profile/recorder.h"

#define DEFAULT_LIMIT_NS (5 * NS_PER_S)

enum {
    KEY_BINDIR = FIRST_OWN_KEY,
    KEY_DIR,
};

struct demo_arguments {
    struct watch_arguments watch;
    struct cluster_options cluster;
};

struct load {
    pid_t pid; /* zero once it is reaped */
    int status;
};

static error_t parse_option(int key, char *text, struct argp_state *state)
{
    struct demo_arguments *arguments = state->input;

    switch (key) {
    case ARGP_KEY_INIT:
        state->child_inputs[0] = &arguments->watch;
        break;
    case KEY_BINDIR:
        arguments->cluster.bindir = text;
        break;
    case KEY_DIR:
        arguments->cluster.parent_dir = text;
        break;
    default:
        return ARGP_ERR_UNKNOWN;
    }
    return 0;
}

static const struct argp_option options[] = {
    {"dir", KEY_DIR, "DIR", 0, "make the cluster on this disk (default $TMPDIR, or /var/tmp)", 1},
    {"bindir", KEY_BINDIR, "DIR", 0, "the PostgreSQL to use (default the newest installed)", 1},
    {0},
};

static const struct argp argp = {
    options,
    parse_option,
    NULL,
    "Make a scratch cluster, commit one row at a time for 5 s, report, and remove the cluster.",
    (const struct argp_child[]){{&watch_argp, 0, "How:", 2}, {0}},
    NULL,
    NULL,
};

_Noreturn static void make_commits(const struct cluster *cluster, uint64_t limit_ns, pid_t parent)
{
    GError *error = NULL;

    prctl(PR_SET_PDEATHSIG, SIGKILL);
    setsid(); /* Ctrl-C is for the parent, which then ends us */
    if (getppid() == parent && !commits_run(cluster->conninfo, (double)limit_ns / 1e9, &error))
        _exit(say_failure(error));
    _exit(STATUS_DONE);
}

static bool is_done(void *context, struct session *session)
{
    struct load *load = context;

    if (!load->pid && !session_progress(session).backends)
        return true;
    if (load->pid && waitpid(load->pid, &load->status, WNOHANG) > 0)
        load->pid = 0;
    return signals_stop_requested();
}

static int profile(struct demo_arguments *arguments, const struct cluster *cluster)
{
    g_autoptr(GError) error = NULL;
    struct recording *recording = NULL;
    struct load load = {0};
    struct session *session;
    pid_t parent = getpid();
    int status;

    arguments->watch.session.selection.data_dir = cluster->data_dir;
    if (!commits_create_table(cluster->conninfo, &error) ||
        !(session = watch_start(&arguments->watch, &error)))
        return say_failure(error);
    say("one client commits one row at a time, for %g s", (double)arguments->watch.limit_ns / 1e9);
    if ((load.pid = fork()) == 0)
        make_commits(cluster, arguments->watch.limit_ns, parent);
    if (load.pid < 0)
        set_error(&error, "cannot start the load: %s", g_strerror(errno));
    else
        recording = watch_until(session, NO_TIME_LIMIT, is_done, &load, &error);
    if (load.pid > 0 && kill(load.pid, SIGKILL) == 0)
        waitpid(load.pid, NULL, 0);
    status = recording ? watch_report(&arguments->watch, recording, "text") : say_failure(error);
    recording_free(recording);
    session_free(session);
    return load.status ? STATUS_FAILED : status;
}

int demo_main(int argc, char **argv)
{
    struct demo_arguments arguments = {
        .watch = {.session = {.command = "demo", .selection.own_clients = true},
                  .limit_ns = DEFAULT_LIMIT_NS}};
    g_autoptr(GError) error = NULL;
    struct cluster *cluster;
    int status = STATUS_FAILED;

    parse_arguments(&argp, argc, argv, 0, &arguments);
    signals_install();
    if (!recorder_check_path(arguments.watch.session.output, &error) ||
        !(cluster = cluster_start(&arguments.cluster, &error)))
        return say_failure(error);
    if (signals_stop_requested()) {
        say("interrupted before the load began");
    } else {
        say("made a scratch cluster in %s, which is removed at the end", cluster->dir);
        status = profile(&arguments, cluster);
    }
    cluster_free(cluster);
    return status;
}
