/*
 * The poll engine's events. Each starts with a struct event, in which `exit` is the time and the
 * cumulative queue time, and `nr` is NO_CALL if the process was running or ready to. For a sleeping
 * process it is the system call, or UNKNOWN_CALL where the wait event says enough.
 *
 * EVENT_POLL is of a watched process, and its EVENT_EXIT has the same form. EVENT_BRIEF_POLL is of
 * one that exited before it could be watched. EVENT_BRIEF_TOTALS gives what all of those have done
 * since the last one, in `brief`.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/syscall.h>

#include "attach/layout.h"
#include "base/clock.h"
#include "tracer/event.h"

#define UNKNOWN_CALL SYS_restart_syscall
#define UNKNOWN_WRITE_CALLS UINT64_MAX
#define UNKNOWN_ACTIVE_NS UINT64_MAX

/* A backend that lives for under the first is brief. Under the second it is always fleeting too. */
#define BRIEF_NS (100 * NS_PER_MS)
#define FLEETING_NS (25 * NS_PER_MS)

struct brief_totals {
    uint64_t connections, transactions;
    struct wal_usage wal;
    unsigned most_at_once;
    bool are_counted; /* else the server has no shared counters that can be read */
    bool has_crashed; /* its shared memory has been made anew */
};

/* Zero but for a member of a crowd: see tracer/poll/crowd.h. */
struct crowd_reading {
    uint64_t poll_ns;   /* the start of that poll */
    uint64_t weight_ns; /* the time of all of them that this reading stands for */
};

struct poll_event {
    struct event event;
    uint64_t run_ns; /* cumulative, as are these two */
    uint64_t user_ticks, kernel_ticks;
    uint64_t write_calls;       /* cumulative too, but read only for a period's last poll */
    uint64_t page_writes;       /* of those; zero unless pg_work_layout.writes_each_page */
    uint64_t xact_start_ns;     /* of the latest transaction; zero if unknown */
    uint64_t activity_start_ns; /* of the latest statement; zero if unknown */
    uint64_t idle_since_ns;     /* zero if it is active, or if that is unknown */
    const char *activity;       /* its raw text; NULL if that changed under the read */
    uint64_t active_ns;         /* since the last event, as the server counts it */
    bool is_active;             /* as pg_stat_activity's state has it */
    bool has_moved;             /* it has run since the last event, or is ready to */
    bool is_probe;              /* it was asked for, and so is no random sample */
    bool is_fleeting;           /* that brief process is of those whose time the windows divide */
    bool may_be_refusal;        /* no login with its names has been seen to succeed; said once */
    uint64_t weight_ns;         /* the time that it stands for */
    uint64_t claim_ns;          /* its weight in dividing the brief totals, once for each backend */
    struct crowd_reading crowd;
    const struct pg_identity *identity; /* of a brief process; NULL while it is starting */
    struct brief_totals brief;
    const struct event *tuples; /* an EVENT_TUPLES, for a statement that has run long; or NULL */
};

/*
 * The wait for a connection's first query, and for its Terminate message, are part of connecting.
 * One that lasts longer than this is a pool's spare connection, and is idle.
 */
#define LONGEST_CONNECT_WAIT_NS NS_PER_S

static inline bool awaits_first_query(const struct poll_event *poll)
{
    return poll->event.process_flags & PROCESS_BORN && poll->activity && !*poll->activity &&
           poll->event.exit.time_ns < poll->event.since_ns + LONGEST_CONNECT_WAIT_NS;
}

static inline const struct poll_event *as_poll_event(const struct event *event)
{
    return (const struct poll_event *)event;
}
