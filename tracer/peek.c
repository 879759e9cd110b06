#include "tracer/peek.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/uio.h>
#include <unistd.h>

#include "attach/backend.h"
#include "attach/process.h"
#include "base/clock.h"
#include "tracer/calls.h"

static int open_proc(pid_t pid, const char *name)
{
    char path[64];

    g_snprintf(path, sizeof path, "/proc/%d/%s", pid, name);
    return open(path, O_RDONLY | O_CLOEXEC);
}

static bool read_text(int fd, char *text, size_t bytes)
{
    ssize_t length = pread(fd, text, bytes - 1, 0);

    text[MAX(length, 0)] = '\0';
    return length > 0;
}

static bool read_proc(pid_t pid, const char *name, char *text, size_t bytes)
{
    int fd = open_proc(pid, name);
    bool ok = fd >= 0 && read_text(fd, text, bytes);

    if (fd >= 0)
        close(fd);
    return ok;
}

int peek_open_schedule(pid_t pid)
{
    return open_proc(pid, "schedstat");
}

bool peek_schedule(int fd, struct schedule *schedule)
{
    char text[96], *rest;

    if (!read_text(fd, text, sizeof text))
        return false;
    schedule->run_ns = strtoull(text, &rest, 10);
    schedule->queue_ns = strtoull(rest, &rest, 10);
    schedule->slices = strtoull(rest, NULL, 10);
    return true;
}

void peek_page_faults(struct event *event)
{
    struct process_stat process;

    if (process_read_stat(event->pid, &process))
        event->page_faults = process.page_faults;
}

struct watch peek_new_watch(pid_t pid, int server, enum watch_role role)
{
    uint64_t now = clock_now_ns();

    return (struct watch){
        .role = role,
        .place = PLACE_UNSEEN,
        .event = {.type = EVENT_PROGRESS,
                  .pid = pid,
                  .server = server,
                  .since_ns = now,
                  .nr = NO_CALL,
                  .enter.time_ns = now,
                  .exit.time_ns = now,
                  .state.client_fd = -1},
    };
}

/* Reads of scattered variables, made in one system call. */
struct gather {
    struct iovec local[16], remote[16];
    unsigned count;
    size_t bytes;
};

static void gather_add(struct gather *gather, __u64 address, void *out, size_t bytes)
{
    if (!address)
        return;
    gather->local[gather->count] = (struct iovec){out, bytes};
    gather->remote[gather->count++] = (struct iovec){(void *)(uintptr_t)address, bytes};
    gather->bytes += bytes;
}

#define GATHER(gather, address, variable) gather_add(gather, address, &(variable), sizeof(variable))

/* These two move while a process starts, and then stay. */
static void locate_own_state(struct watch *watch, const struct pg_layout *layout)
{
    pid_t pid = watch->event.pid;
    __u64 base = backend_read_pointer(pid, layout->wait_event_base);
    __u64 port = backend_read_pointer(pid, layout->port);

    watch->wait_event_address = base ? base + layout->wait_event_offset : 0;
    if (port)
        backend_read(pid, port, &watch->event.state.client_fd, sizeof(__s32));
}

/* Returns when the current statement started. */
static __u64 read_state(struct watch *watch, const struct pg_layout *layout)
{
    struct backend_state state = watch->event.state;
    struct gather gather = {.count = 0};
    __u64 query = 0, statement_start = 0;
    __u32 block_state = 0, mode = PG_NORMAL_PROCESSING, critical = 0;
    __s32 used = 0, held = 0, commit_delay = 0;
    __u8 exiting = 0;

    state.wait_event = 0;
    GATHER(&gather, layout->next_xact_id, state.next_xact_id);
    GATHER(&gather, layout->block_state, block_state);
    GATHER(&gather, watch->wait_event_address, state.wait_event);
    GATHER(&gather, layout->exiting, exiting);
    GATHER(&gather, layout->query_string, query);
    GATHER(&gather, layout->statement_start, statement_start);
    GATHER(&gather, layout->wal_usage, state.wal);
    GATHER(&gather, layout->recv_pointer, used);
    GATHER(&gather, layout->recv_length, held);
    if (!watch->identified)
        GATHER(&gather, layout->processing_mode, mode);
    if (call_kind_of(watch->event.nr) == CALL_SLEEP) {
        GATHER(&gather, layout->commit_delay, commit_delay);
        GATHER(&gather, layout->critical_section, critical);
    }
    if (process_vm_readv(watch->event.pid, gather.local, gather.count, gather.remote, gather.count,
                         0) != (ssize_t)gather.bytes) {
        watch->event.state.wait_event = 0;
        watch->event.state.flags |= STATE_UNREADABLE;
        return watch->statement_start;
    }
    state.unread_bytes = held > used ? (__u32)held - (__u32)used : 0;
    state.flags = (mode != PG_NORMAL_PROCESSING ? STATE_STARTING : 0) |
                  (exiting ? STATE_EXITING : 0) | (block_state ? STATE_IN_TRANSACTION : 0) |
                  (query ? STATE_IN_QUERY : 0) |
                  (commit_delay > 0 && critical ? STATE_COMMIT_DELAY : 0);
    watch->event.state = state;
    return statement_start;
}

static void emit_identity(struct watch *watch, const struct pg_layout *layout,
                          event_handler *handler, void *context)
{
    struct {
        struct event event;
        struct pg_identity identity;
    } out = {.event = watch->event};

    if (!backend_identify(layout, watch->event.pid, &out.identity))
        return;
    out.event.type = EVENT_IDENTITY;
    out.event.payload_bytes = sizeof out.identity;
    watch->identified = true;
    handler(context, &out.event);
}

static void emit_statement(const struct watch *watch, const struct pg_layout *layout,
                           event_handler *handler, void *context)
{
    pid_t pid = watch->event.pid;
    __u64 entry =
        layout->status_activity_offset ? backend_read_pointer(pid, layout->status_entry) : 0;
    __u64 text = entry ? backend_read_pointer(pid, entry + layout->status_activity_offset) : 0;
    struct event_buffer out;

    if (!text)
        return;
    out.event = watch->event;
    out.event.type = EVENT_STATEMENT;
    out.event.payload_bytes = backend_read_string(pid, text, out.payload, EVENT_MAX_TEXT_BYTES);
    handler(context, &out.event);
}

void peek_state(struct watch *watch, const struct pg_layout *layout, event_handler *handler,
                void *context)
{
    __u64 statement_start;

    if (!watch->identified)
        locate_own_state(watch, layout);
    statement_start = read_state(watch, layout);
    if (watch->event.state.flags & (STATE_STARTING | STATE_UNREADABLE))
        return;
    if (!watch->identified)
        emit_identity(watch, layout, handler, context);
    if (statement_start != watch->statement_start) {
        watch->statement_start = statement_start;
        emit_statement(watch, layout, handler, context);
    }
}

void peek_blocked_call(struct watch *watch)
{
    struct event *event = &watch->event;
    char text[256], *rest;

    /* The file holds "running", "-1 SP PC" outside a call, or the number and the arguments. */
    event->nr = NO_CALL;
    if (!read_proc(event->pid, "syscall", text, sizeof text) || !g_ascii_isdigit(text[0]))
        return;
    event->nr = (int)strtol(text, &rest, 10);
    for (size_t i = 0; i < G_N_ELEMENTS(event->args); i++)
        event->args[i] = strtoull(rest, &rest, 16);
}

struct event peek_progress(const struct watch *watch, const struct clocks *now)
{
    struct event event = watch->event;

    event.type = EVENT_PROGRESS;
    event.exit = *now;
    event.result = 0;
    event.blocked_ns = 0;
    event.payload_bytes = 0;
    if (watch->place == PLACE_RUNNING)
        event.nr = NO_CALL;
    if (event.nr == NO_CALL)
        event.enter = *now;
    return event;
}
