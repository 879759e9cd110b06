#include "session/watch_loop.h"

#include "base/log.h"
#include "session/confinement.h"
#include "session/progress.h"
#include "session/signals.h"

#define REDRAW_NS (250 * NS_PER_MS)

/* A stale PID could otherwise pick some container's backend unnoticed. */
static void log_pid_translations(const GArray *typed, const GArray *pids)
{
    for (guint i = 0; typed && i < typed->len; i++)
        if (g_array_index(typed, pid_t, i) != g_array_index(pids, pid_t, i))
            log_message("%d is a PID of another namespace; here that backend is %d",
                        g_array_index(typed, pid_t, i), g_array_index(pids, pid_t, i));
}

struct session *watch_start(const struct watch_options *options, GError **error)
{
    GArray *pids = options->session.selection.pids;
    g_autoptr(GArray) typed = pids ? g_array_copy(pids) : NULL;
    struct session *session = session_start(&options->session, error);

    if (!session)
        return NULL;
    log_set_blocking(false);
    log_pid_translations(typed, pids);
    if (options->session.engine == ENGINE_AUTO)
        log_message("%s", session_engine_reason(session));
    if (session_will_connect_as_owner(session))
        log_message(
            "to name tables, it will connect briefly as the server's owner; --no-connect prevents "
            "that");
    return session;
}

void watch_confine(const struct session *session, unsigned needs)
{
    confine_or_warn(session_needs(session) | needs);
}

static struct recording *watch(struct session *session, uint64_t limit_ns, stop_condition *done,
                               void *context, GError **error)
{
    uint64_t start_ns = clock_now_ns(), draw_ns = REDRAW_NS;
    bool ok = true, drawn = false;

    while (ok && !done(context, session)) {
        uint64_t elapsed_ns = clock_now_ns() - start_ns, pause_ns = session_pause_ns(session);

        if (limit_ns != NO_TIME_LIMIT && elapsed_ns >= limit_ns)
            break;
        if (limit_ns != NO_TIME_LIMIT)
            pause_ns = MIN(pause_ns, limit_ns - elapsed_ns);
        if (elapsed_ns >= draw_ns) {
            draw_ns = elapsed_ns + REDRAW_NS;
            drawn |= progress_draw(session, elapsed_ns);
        }
        session_sleep(session, pause_ns);
        ok = session_step(session, error);
    }
    if (drawn)
        progress_erase();
    return ok ? session_finish(session, error) : NULL;
}

struct loop_arguments {
    struct session *session;
    uint64_t limit_ns;
    stop_condition *done;
    void *context;
    GError **error;
};

static void *watch_confined(void *data)
{
    const struct loop_arguments *loop = data;

    watch_confine(loop->session, NEED_SIGNAL);
    return watch(loop->session, loop->limit_ns, loop->done, loop->context, loop->error);
}

struct recording *watch_until(struct session *session, uint64_t limit_ns, stop_condition *done,
                              void *context, GError **error)
{
    struct loop_arguments loop = {session, limit_ns, done, context, error};
    struct recording *recording;

    log_set_blocking(false);
    signals_abandon_stalled_output(false);
    recording = is_confined() ? watch(session, limit_ns, done, context, error)
                              : g_thread_join(g_thread_new("watch", watch_confined, &loop));
    signals_abandon_stalled_output(true);
    log_set_blocking(true);
    return recording;
}
