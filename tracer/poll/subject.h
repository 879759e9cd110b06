/* Reads one process's state and counters from outside, without stopping it. */
#pragma once

#include "tracer/peek.h"
#include "tracer/poll/status_copy.h"
#include "tracer/poll_event.h"

/* A backend's count of its active time. Each flush of its statistics returns it to zero. */
struct active_count {
    bool is_known;
    uint64_t finished_ns;
    uint64_t since_ns; /* the start of the statement that is not yet in that; zero for none */
};

struct subject {
    struct watch watch;
    const struct pg_layout *layout;
    struct poll_event last;
    struct activity *activity;   /* it and the descriptors are kept only while it is active */
    struct event_buffer *tuples; /* likewise */
    struct status_mark status;
    struct active_count active;
    bool is_asleep; /* in the state that `last` has, until its CPU time changes */
    int stat_fd, schedule_fd, io_fd;
    uint64_t writes_read_ns, buffers_written;
    uint64_t moved_ns; /* when it was last found to have run */
    struct pg_identity identity;
};

enum reading {
    READING_GONE,
    READING_FAILED,  /* as while it gives up its memory, or for want of descriptors */
    READING_UNMOVED, /* it has slept since the last one, so only the time in `last` is new */
    READING_NEW,
};

void subject_init(struct subject *subject, pid_t pid, int server, const struct pg_layout *layout);

/* Frees what only an active process needs. It can still be read afterwards. */
void subject_release(struct subject *subject);

/* Updates `last`, which is valid until the next call. `statuses` may be NULL. */
enum reading subject_read(struct subject *subject, const struct status_copy *statuses);

/* Fills in `identity`. False while the process is starting up. */
bool subject_identify(struct subject *subject);
