/*
 * Decides which processes are recorded, and routes their events from the engine to the ledger. A
 * new process is traced from its fork, before its identity is known, so its events are buffered
 * until it has started up. They are then replayed if the selection covers it, and dropped if not.
 */
#pragma once

#include "profile/ledger.h"
#include "session/selection.h"
#include "tracer/engine.h"

struct watched_backend {
    pid_t pid, inner_pid;        /* the second as its server numbers it */
    const struct server *server; /* NULL for a followed process that is no backend */
    const char *background_type; /* of replay, an apply worker or autovacuum; else NULL */
};

/* The process filter's callbacks. `joined` and `left` are called for backends, not for helpers. */
struct process_listener {
    void (*joined)(void *context, const struct watched_backend *backend);
    void (*left)(void *context, pid_t pid);
    void (*warn)(void *context, const char *consequence, const GError *error);
    void (*note)(void *context, const char *sentence);
    void (*start_over)(void *context); /* all that has been recorded is to be forgotten */
    void (*before_event)(void *context, uint64_t time_ns); /* the event ends at that time */
    /* These two, under the poll engine: of a recorded process, and of a brief backend. */
    void (*polled)(void *context, const struct poll_event *poll);
    void (*saw_brief)(void *context, const struct server *server);
    /* Background work is a subject if all of a server is watched. `left` is called for it too. */
    void (*joined_background)(void *context, const struct watched_backend *process);
    void *context;
};

struct process_filter_options {
    const struct selection *selection;
    GPtrArray *servers; /* grows if a followed command starts one */
    bool with_helpers;
    bool sees_every_call;
    struct process_listener listener;
};

struct process_filter;

/* Starts watching. What `options` points to must outlive the process filter. */
struct process_filter *process_filter_new(const struct process_filter_options *options,
                                          struct engine *engine, struct ledger *ledger,
                                          GError **error);
void process_filter_free(struct process_filter *filter);

/* Polls the engine. */
bool process_filter_poll(struct process_filter *filter, enum poll_depth depth, GError **error);

/* When the last poll began. Later events may not have been delivered. */
uint64_t process_filter_polled_ns(const struct process_filter *filter);

/* Polls one process now. For the poll engine alone. */
void process_filter_probe(struct process_filter *filter, pid_t pid);

/* Whether a process that a window has traced is selected. The facts refer to `identity`. */
bool process_filter_describe(struct process_filter *filter, pid_t pid, int server,
                             const struct pg_identity *identity, struct process_facts *facts);

/* Goes on with the same processes under a poll engine that has windows. Call it between periods. */
void process_filter_switch_to(struct process_filter *filter, struct engine *engine);

/* Attaches to backends that have come to match, as by SET application_name. Call each second. */
void process_filter_rescan(struct process_filter *filter);

/* Whether nothing is left to watch, and nothing more can come. */
bool process_filter_is_finished(const struct process_filter *filter);

/* Whether to poll more often, because a pooler or a new server must be noticed quickly. */
bool process_filter_is_hurried(const struct process_filter *filter);

/* Whether it watches a pooler's backends, which stay when their clients leave. */
bool process_filter_is_pooled(const struct process_filter *filter);

/* How many processes have a budget now: the backends, or else a followed command's own. */
unsigned process_filter_count(const struct process_filter *filter);

/* The backends that are being watched now, as struct watched_backend. */
const GArray *process_filter_backends(const struct process_filter *filter);

/* How many system calls were traced since the last time. */
uint64_t process_filter_take_calls(struct process_filter *filter);
