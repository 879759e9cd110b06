/* What session_start.c, session_interval.c and session.c share. Nothing else includes this. */
#pragma once

#include "session/activity_monitor.h"
#include "session/background_monitor.h"
#include "session/end_sampler.h"
#include "session/engine_watchdog.h"
#include "session/environment.h"
#include "session/live_names.h"
#include "session/lock_sampler.h"
#include "session/overload.h"
#include "session/process_filter.h"
#include "session/relation_names.h"
#include "session/sampling.h"
#include "session/server_monitor.h"
#include "session/session.h"
#include "session/storage_monitor.h"
#include "session/windows.h"

struct session {
    const struct session_options *options;
    GPtrArray *servers;
    struct recorder *recorder;
    struct engine *engine;
    struct engine *windowed;         /* NULL unless windows are traced beside a poll engine */
    struct windows *windows;         /* for that, or else in reserve for an overload; may be NULL */
    struct supervisor *supervisor;   /* NULL if neither windows nor kernel stacks can be had */
    struct storage_monitor *storage; /* NULL if only calls are wanted */
    struct activity_monitor *activity; /* likewise */
    struct background_monitor *background;
    struct overload overload;
    char *engine_reason;
    struct aggregates *aggregates;
    struct ledger *ledger;
    struct process_filter *filter;
    struct sampling *sampling;
    struct relation_names *relation_names;
    struct live_names *live_names; /* NULL unless there is a live view */
    struct environment environment;
    struct server_monitor *monitor;
    struct engine_watchdog watchdog;
    struct lock_sampler lock_sampler;
    struct end_sampler *end_sampler;
    struct run_facts facts;
    uint64_t counted[PERIOD_COUNT_COUNT]; /* the part of the facts that is in closed periods */
    uint64_t origin_ns, interval_start_ns, interval_due_ns, rescan_due_ns, cpu_at_start_ns;
    struct session_progress progress;
};

static inline uint64_t session_own_cpu_ns(const struct session *session)
{
    return clock_read_ns(CLOCK_PROCESS_CPUTIME_ID) +
           (session->windows ? windows_cpu_ns(session->windows) : 0);
}

static inline bool session_has_subject(const struct session *session)
{
    return session->aggregates->backends_seen > 0 || session->aggregates->has_background;
}

/* The file is then removed. */
static inline void session_discard(struct session *session)
{
    session->aggregates->backends_seen = 0;
    session->aggregates->has_background = false;
}

static inline bool session_is_polled(const struct session *session)
{
    return session->engine->ops->is_polled;
}

/* session_start.c */
void session_add_server(struct session *session, const struct server *server);
void session_detach(struct session *session);

/* session_interval.c */
void session_update_facts(struct session *session);
bool session_start_first_interval(struct session *session, GError **error);
void session_close_interval(struct session *session, uint64_t end_ns);
