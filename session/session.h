/* One run of the profiler, from attaching to a finished recording. */
#pragma once

#include "attach/catalog.h"
#include "base/clock.h"
#include "profile/aggregates.h"
#include "recording/recording.h"
#include "session/engine_choice.h"
#include "session/selection.h"
#include "tracer/call_choice.h"

/* The engines' buffers hold many times what arrives in this time. */
#define SESSION_STEP_NS (20 * NS_PER_MS)

/* An interval that has just ended. */
struct session_interval {
    const struct period *period;
    const struct run_facts *facts;
    GHashTable *relations;     /* names by path, as live_names_update returns them; may be NULL */
    struct recorder *recorder; /* has the notes */
};

typedef void interval_handler(void *context, const struct session_interval *interval);

struct session_options {
    const char *command; /* the subcommand, for the record */
    const char *program; /* that it runs, without its arguments, which may hold secrets; or NULL */
    struct selection selection;
    enum engine_choice engine;
    struct engine *given_engine; /* if not NULL, is used instead, and freed by the session */
    double allowance;            /* the share of throughput to lose at most; zero for every call */
    const char *output;          /* NULL keeps the recording in memory */
    uint64_t interval_ns;
    unsigned sample_hz;        /* zero for none */
    bool sample_hz_is_default; /* so it is lowered where backends are polled */
    bool keep_transactions;
    const char *tags; /* as sql_tags_new takes them; NULL for none */
    bool calls_only;  /* nothing but the chosen backends' calls is wanted */
    struct call_choice calls;
    struct connection_options connection; /* all NULL for none */
    bool connects_as_owner;               /* to name relations, if there is no `connection` */
    bool is_live_view; /* names are wanted during the run, and at its end only for `output` */
    bool is_endless;   /* periods go to `on_interval` alone, and the recording stays empty */
    interval_handler *on_interval; /* NULL for none */
    void *context;
};

struct session_progress {
    unsigned backends;
    bool is_pooled; /* they stay when their clients leave */
    uint64_t transactions;
    double per_second; /* these three are of the last interval */
    enum row largest;
    double share;
};

struct session;

/* Attaches. After a failure nothing is traced and no file is left. `options` must outlive it. */
struct session *session_start(const struct session_options *options, GError **error);

/* The recording stays if any backend was watched. */
void session_free(struct session *session);

/* For a selection that `follows`: watches a child that waits to exec, and all that it starts. */
bool session_follow(struct session *session, pid_t pid, GError **error);

/* Which engine was taken, and why, as a sentence. */
/* Records that the load generator has ended with this status, which is not zero. */
void session_note_failure(struct session *session, int status);

enum engine_choice session_engine(const struct session *session);
const char *session_engine_reason(const struct session *session);

/* Whether it expects to connect as the server's owner when it finishes, to name relations. */
bool session_will_connect_as_owner(const struct session *session);

/* What the rest of the session takes, as a sum of enum need. */
unsigned session_needs(const struct session *session);

/* Processes the pending events. After a failure it has detached, and can only be salvaged. */
bool session_step(struct session *session, GError **error);

/* How long to wait before the next step: SESSION_STEP_NS, or less near the end of an interval. */
uint64_t session_pause_ns(const struct session *session);

/* Waits for under a second, or until a signal. Meanwhile it samples the latency of a crowd. */
void session_sleep(struct session *session, uint64_t pause_ns);

/* Opens one window of that length at once, outside the allowance. False if it has no windows. */
bool session_trace_now(struct session *session, uint64_t length_ns);

/* Whether nothing is left to watch. */
bool session_is_over(const struct session *session);

struct session_progress session_progress(const struct session *session);

/* Detaches, completes the recording and reads it back. Fails if nothing was watched. */
struct recording *session_finish(struct session *session, GError **error);

/* After a failure: as much as was recorded before it, or NULL. */
struct recording *session_salvage(struct session *session);
