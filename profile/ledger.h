/*
 * Folds events into the aggregates. Every nanosecond of a watched process, from the start of its
 * watch to its latest event, goes to exactly one row.
 */
#pragma once

#include "attach/layout.h"
#include "profile/aggregates.h"
#include "profile/inspection.h"
#include "tracer/call_choice.h"
#include "tracer/poll_event.h"

/* What the ledger must be told of a process, as it knows nothing of PostgreSQL's versions. */
struct process_facts {
    const char *helper_type; /* NULL for a backend that serves a client */
    const struct pg_identity *identity;
    bool knows_waits;
    const char *(*wait_name)(const void *server, uint32_t wait_event); /* interned */
    /* May be NULL. */
    bool (*describe_relation)(const void *server, pid_t pid, uint32_t oid, struct pg_relation *out);
    const void *server;
    bool counts_page_writes; /* as pg_work_layout.writes_each_page */
    bool is_foreign; /* not a postmaster's child, so it has no start-up stage and no wait events */
    bool is_polled;  /* its events are those of tracer/poll_event.h */
    uint64_t xact_start_ns; /* in a window: of its latest transaction; zero if unknown */
};

struct ledger;

struct ledger *ledger_new(struct aggregates *aggregates);

/* Ends every process where its last event left it. */
void ledger_free(struct ledger *ledger);

/* Only these calls are counted, though the time of all is charged. `choice` must outlive it. */
void ledger_choose_calls(struct ledger *ledger, const struct call_choice *choice);

/* Events of processes that were not added are ignored. An earlier process with `pid` is ended. */
void ledger_add(struct ledger *ledger, pid_t pid, const struct process_facts *facts);

/* For a process whose EVENT_EXIT never came. */
void ledger_remove(struct ledger *ledger, pid_t pid);

/* Registers a file that the process had open before its first event. */
void ledger_set_file(struct ledger *ledger, pid_t pid, int fd, const char *path, int flags);

/* Returns false if events were lost before this one; the open files must then be set again. */
bool ledger_event(struct ledger *ledger, const struct event *event);

/* Whether the file that a traced call acts on was set, or was opened by an earlier call. */
bool ledger_knows_file(struct ledger *ledger, const struct event *call);

/* Takes an EVENT_POLL, or the EVENT_EXIT of a polled process. */
void ledger_poll(struct ledger *ledger, const struct poll_event *poll);

/* Only beside windows: see profile/crowd_latency.h. It stands for so many `transactions`. */
void ledger_sampled_latency(struct ledger *ledger, pid_t pid, uint64_t ns, uint64_t transactions);

/* Takes an EVENT_BRIEF_POLL, with NULL facts unless it is selected, or an EVENT_BRIEF_TOTALS. */
void ledger_brief(struct ledger *ledger, const struct poll_event *poll,
                  const struct process_facts *facts);

/* Whether a brief backend with this identity has been selected lately. */
bool ledger_has_brief(struct ledger *ledger, int server, const struct pg_identity *identity);

/* A crash restart or an immediate shutdown. */
struct crash {
    uint64_t time_ns;
    unsigned number; /* from one */
};

/* Takes the oldest that has not been taken. False if there is none. */
bool ledger_take_crash(struct ledger *ledger, struct crash *crash);

/* It must precede the event that covers its time. False for a process that was not added. */
bool ledger_sample(struct ledger *ledger, const struct sample *sample);

/* Whether the file of the sample's call should be set first, since nothing else gives its row. */
bool ledger_needs_file(const struct ledger *ledger, const struct sample *sample);

/* What is known of a process at one instant. The ledger takes its own references. */
struct ledger_sighting {
    uint64_t time_ns;
    const struct sample *sample; /* NULL for a process that is blocked */
    struct sampled_inspection inspected;
    const char *activity; /* its raw pg_stat_activity text at that instant; NULL if unknown */
    unsigned encoding;    /* of that */
    bool is_executing;    /* a portal was active */
};

/* As ledger_sample, which is the same with nothing but the sample. */
bool ledger_sighting(struct ledger *ledger, pid_t pid, const struct ledger_sighting *sighting);

/* A sample of a wait for a heavyweight lock, which stands for `weight_ns` of such waits. */
struct lock_wait {
    pid_t waiter, holder;
    const char *holder_name; /* used if the holder was not added */
    uint64_t time_ns, weight_ns;
};

/* It must precede the holder's event that covers its time. */
void ledger_lock_wait(struct ledger *ledger, const struct lock_wait *wait);

bool ledger_watches(const struct ledger *ledger, pid_t pid);

/*
 * The steps of the transaction that a process was in at its last event, or NULL. If it is not
 * traced, they are only the statements that polls saw.
 */
const GArray *ledger_open_steps(const struct ledger *ledger, pid_t pid, bool *is_traced);

/* A backend has changed its application name. Call this between periods. */
void ledger_set_identity(struct ledger *ledger, pid_t pid, const struct pg_identity *identity);

/* Settles every process. One that is added again before the next period is the same backend. */
void ledger_suspend(struct ledger *ledger);

/* The run is over: settles every process, without taking it to have exited. */
void ledger_finish(struct ledger *ledger);

/* Returns all that was added up since the last call. The caller frees it. */
struct period *ledger_close_period(struct ledger *ledger, uint64_t start_ns, uint64_t end_ns);

/* Frees a window's ledger and returns its one period. Its aggregates are left ready for the next.
 */
struct period *ledger_end_window(struct ledger *ledger, uint64_t start_ns, uint64_t end_ns);
