/*
 * Builds events in user space, from a process's memory and /proc. The ptrace engine does so at
 * every stop, and both engines for a process that is blocked or CPU-bound.
 */
#pragma once

#include <stdint.h>
#include <sys/types.h>

#include "attach/layout.h"
#include "tracer/engine.h"
#include "tracer/watch.h"

/* Room for an event and its largest payload. */
struct event_buffer {
    struct event event;
    char payload[EVENT_MAX_INPUT_BYTES];
};

/* Scheduler statistics, from /proc/PID/schedstat. */
struct schedule {
    uint64_t run_ns, queue_ns, slices;
};

/* Returns a descriptor for peek_schedule, or -1. */
int peek_open_schedule(pid_t pid);
bool peek_schedule(int fd, struct schedule *schedule);

/* Updates event->page_faults. */
void peek_page_faults(struct event *event);

/* A watch that starts now. */
struct watch peek_new_watch(pid_t pid, int server, enum watch_role role);

/* Updates watch->event.state, and emits any EVENT_IDENTITY, EVENT_STATEMENT and EVENT_TUPLES. */
void peek_state(struct watch *watch, const struct pg_layout *layout, event_handler *handler,
                void *context);

/* The latest bytes that a backend received from its client. */
struct client_input {
    bool is_new;       /* they came after its last call's entry */
    bool is_one_query; /* they are one whole Query message, which carries its statement's text */
};

/* As peek_state, with fewer reads, for a process that is read at every system call's entry. */
void peek_state_at_entry(struct watch *watch, const struct pg_layout *layout,
                         const struct client_input *input, event_handler *handler, void *context);

/* Copies the end of the reply that a finished send held, and returns its length, or zero. */
size_t peek_reply_tail(struct watch *watch, const struct pg_layout *layout, char *tail);

/* Makes an EVENT_TUPLES, if the watch's budget at `clock_ns` allows and all can be read. */
bool peek_tuples(struct watch *watch, const struct pg_layout *layout, uint64_t clock_ns,
                 struct event_buffer *out);

/* Where a process keeps its pg_stat_activity text, and what that was at the last read. */
struct activity {
    uint64_t entry, text_address;           /* zero until they are found */
    uint32_t changes;                       /* of the entry */
    uint32_t state;                         /* zero if unknown */
    int64_t start, state_start, xact_start; /* timestamps */
    int64_t active_us; /* in finished statements, since its statistics were last flushed */
    uint64_t buffers_written;
    char text[EVENT_MAX_TEXT_BYTES];
};

/*
 * Updates watch->event.state and `activity` for a process that may be running. Returns whether the
 * text is whole, and is that of the same moment as the state.
 */
bool peek_running_state(struct watch *watch, const struct pg_layout *layout,
                        struct activity *activity);

/* Counts an abort if the rt_sigprocmask that the process is stopped in begins one. */
void peek_count_abort(struct watch *watch, const struct pg_layout *layout);

/* Fills in the system call that a newly attached process is blocked in, if any. */
void peek_blocked_call(struct watch *watch);

/* An EVENT_PROGRESS with the watch's current state, ending at `now`. */
struct event peek_progress(const struct watch *watch, const struct clocks *now);
