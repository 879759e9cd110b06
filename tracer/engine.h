/*
 * The interface to the engines. Events are buffered until they are polled. When the buffer
 * is full they are dropped and counted, so the server never blocks on it.
 */
#pragma once

#include <stdint.h>

#include "attach/server.h"
#include "tracer/event.h"

/* Which events a poll delivers. */
enum poll_depth {
    POLL_FINISHED, /* the buffered events */
    POLL_QUIET,    /* and an EVENT_PROGRESS for each process with none in WATCH_QUIET_NS */
    POLL_ALL,      /* and one for every process */
};

struct engine;
typedef void event_handler(void *context, const struct event *event);

struct engine_ops {
    const char *name;
    bool is_cheap;  /* overhead is low, and a traced process is never stopped */
    bool is_polled; /* its events are those of tracer/poll_event.h */
    /* Returns the server's index, as in event.server, or -1. The layout is copied. */
    int (*add_server)(struct engine *engine, const struct server *server, GError **error);
    /* Watches a running process. Fails with no error if it has gone, or is watched already. */
    bool (*watch)(struct engine *engine, int server, pid_t pid, GError **error);
    /* Watches each child that the postmaster forks from now on, from its first instruction. */
    bool (*follow)(struct engine *engine, int server, pid_t postmaster, GError **error);
    /*
     * Watches `pid`, a child of ours that waits to exec, and every process and thread that descends
     * from it. If `filtered` (ptrace only), its seccomp filter says where to stop, and it dies with
     * the tracer.
     */
    bool (*follow_command)(struct engine *engine, pid_t pid, bool filtered, GError **error);
    /* Assigns the processes that run `program` to this server, from their next event on. */
    void (*name_program)(struct engine *engine, uint32_t program, int server);
    /* Treats this running process's future connections as those of our own clients. */
    void (*adopt_client)(struct engine *engine, pid_t pid);
    /* Detaches from a process. Its buffered events may still be delivered. */
    void (*forget)(struct engine *engine, pid_t pid);
    /* Events are valid during the call to `handler`, which may call `forget`. */
    bool (*poll)(struct engine *engine, enum poll_depth depth, event_handler *handler,
                 void *context, GError **error);
    uint64_t (*lost)(struct engine *engine);
    /* Detaches from every process. */
    void (*free)(struct engine *engine);
};

struct engine {
    const struct engine_ops *ops;
    bool counts_aborts;  /* on every server that was added */
    bool measures_queue; /* false on a kernel that keeps no scheduler statistics */
};

/*
 * With `own_clients_only`, a followed backend ends with EVENT_EXIT as soon as its client turns out
 * not to descend from the calling process.
 */
struct engine *bpf_engine_new(bool own_clients_only, GError **error);
struct engine *ptrace_engine_new(bool own_clients_only, GError **error);

/* `tracer`, unless NULL, is told of the same servers and processes, and must outlive it. */
struct engine *poll_engine_new(bool own_clients_only, struct engine *tracer);

/* The time until its next poll is due. It is jittered, so that no load can keep step with it. */
uint64_t poll_engine_pause_ns(const struct engine *engine);

/* Whether no backend has done anything for a few seconds. */
bool poll_engine_is_dormant(const struct engine *engine);

/* Delivers the state of a watched process now. Not from within a poll. */
void poll_engine_probe(struct engine *engine, pid_t pid, event_handler *handler, void *context);

/*
 * Call just before a window opens. Tells the tracer of the processes that are too new to be
 * watched, and returns whether more are likely to come. From now on, those that live for under
 * `fleeting_ns` are fleeting.
 */
bool poll_engine_prepare_window(struct engine *engine, uint64_t fleeting_ns);

static inline void engine_free(struct engine *engine)
{
    if (engine)
        engine->ops->free(engine);
}
