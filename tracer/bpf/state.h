/*
 * Updates a backend's state as it enters a system call. This decides which variables can have
 * changed, and tracer/backend_state.h reads and decodes those.
 */
#pragma once

#define EAGAIN 11

const volatile __s32 sigreturn_nr;

struct pg_layout layouts[WATCH_MAX_SERVERS];

static __always_inline const struct pg_layout *layout_of(const struct watch *watch)
{
    return &layouts[watch->event.server & (WATCH_MAX_SERVERS - 1)];
}

/* A page that the process has never touched cannot be read here, and reads as zeros. */
static __always_inline bool reader_load(struct state_reader *reader __attribute__((unused)),
                                        __u64 address, void *out, __u32 bytes)
{
    return !address || bpf_probe_read_user(out, bytes, (void *)address) == 0;
}

static __always_inline bool reader_flush(struct state_reader *reader __attribute__((unused)))
{
    return true;
}

#define READ(type, address)                                                                        \
    ({                                                                                             \
        type value_ = 0;                                                                           \
        LOAD(NULL, address, value_);                                                               \
        value_;                                                                                    \
    })

static __always_inline void read_name(char *name, __u64 pointer_address)
{
    bpf_probe_read_user_str(name, PG_NAME_BYTES, (void *)READ(__u64, pointer_address));
}

static __always_inline void emit_identity(struct watch *watch, const struct pg_layout *layout)
{
    __u64 port = layout->port_database_offset ? READ(__u64, layout->port) : 0;
    struct event *event = reserve(watch, EVENT_IDENTITY, sizeof(struct pg_identity));
    struct pg_identity *identity;

    if (!event)
        return;
    identity = (void *)(event + 1);
    __builtin_memset(identity, 0, sizeof *identity);
    if (is_windowed)
        event->result = READ(__s64, layout->xact_start);
    identity->backend_type = READ(__u32, layout->backend_type);
    identity->is_parallel_worker =
        layout->parallel_worker && READ(__s32, layout->parallel_worker) >= 0;
    read_name(identity->application, layout->application_name);
    read_name(identity->worker_name, layout->worker_entry);
    if (port) {
        read_name(identity->database, port + layout->port_database_offset);
        read_name(identity->user, port + layout->port_user_offset);
    }
    submit(event, sizeof *identity);
    watch->identified = 1;
}

static __always_inline void emit_new_statement(struct watch *watch, const struct pg_layout *layout,
                                               __u64 message_start)
{
    __u64 text = locate_new_activity_text(NULL, watch, layout, message_start);

    if (!text)
        return;
    flush_fold(watch);
    emit_text(watch, EVENT_STATEMENT, text);
}

/*
 * A fast statement's first call sends its reply. In a window its text is read when that call has
 * returned, so that the cost is neither in `network` nor in the latency.
 */
static __always_inline void emit_deferred_statement(struct watch *watch)
{
    const struct pg_layout *layout = layout_of(watch);

    if (!watch->hints.defers_statement)
        return;
    watch->hints.defers_statement = 0;
    emit_new_statement(watch, layout, READ(__u64, layout->statement_start));
}

/* The status in the ReadyForQuery that ends what is being sent; zero if something else does. */
static __always_inline __u8 read_ready_status(const struct event *event)
{
    __u8 last[6] = {0};

    /* A full buffer can end anywhere, even inside a user's value that looks like this message. */
    if (event->args[2] < sizeof last || event->args[2] >= PG_SEND_BUFFER_BYTES)
        return 0;
    bpf_probe_read_user(last, sizeof last, (void *)(event->args[1] + event->args[2] - sizeof last));
    return last[0] == 'Z' && !last[1] && !last[2] && !last[3] && last[4] == 5 ? last[5] : 0;
}

static __always_inline void find_needs(const struct watch *watch, const struct pg_layout *layout,
                                       enum call_kind kind, struct state_needs *needs)
{
    const struct read_hints *hints = &watch->hints;
    bool with_client = watch->identified && is_client_io(&watch->event, kind);

    needs->wait = !with_client;
    needs->work = hints->has_input || !was_idle(watch);
    needs->statement = hints->input == INPUT_OPAQUE;
    needs->commit_delay = kind == CALL_SLEEP;
    needs->error = kind == CALL_SEND;
    if (with_client && kind == CALL_SEND && needs->work && layout->block_state)
        needs->ready_status = read_ready_status(&watch->event);
    /* The buffer is refilled only once it is empty, and otherwise only shrinks. */
    if (with_client && kind == CALL_RECEIVE)
        return;
    if (hints->has_input) {
        needs->buffer_is_empty_in_query = hints->input == INPUT_QUERY;
        needs->buffer = !(needs->buffer_is_empty_in_query && needs->ready_status);
    } else {
        needs->buffer = !watch->identified || watch->event.state.unread_bytes;
    }
}

static __always_inline void read_state(struct watch *watch, const struct pg_layout *layout,
                                       enum call_kind kind)
{
    const struct backend_state *state = &watch->event.state;
    struct state_needs needs = {0};
    __u64 statement_start;
    bool defers;

    find_needs(watch, layout, kind, &needs);
    defers = needs.statement && kind == CALL_SEND && is_windowed && layout->statement_start;
    needs.statement &= !defers;
    statement_start = read_backend_state(NULL, watch, layout, &needs);
    if (state->flags & STATE_UNREADABLE)
        return;
    watch->hints.has_input = 0;
    if (needs.ready_status && !state->unread_bytes) {
        watch->hints.phase = CLIENT_READY_SENT;
        if (layout->recv_length && layout->recv_pointer)
            watch->hints.framing = (struct framing){.is_known = 1};
    }
    if (state->flags & STATE_STARTING)
        return;
    if (work_is_due(watch, kind))
        read_work_counters(NULL, watch, layout, watch->event.enter.time_ns);
    if (!watch->identified)
        emit_identity(watch, layout);
    if (defers)
        watch->hints.defers_statement = 1;
    else if (needs.statement)
        emit_new_statement(watch, layout, statement_start);
    else
        watch->hints.statement_start_is_stale = 1;
}

/*
 * Between ReadyForQuery and the next message a backend only polls and waits on its socket, so no
 * read is needed. But a signal can start an internal transaction, in this idle period or, if the
 * backend has just checked for interrupts, in the next.
 */
static __always_inline void update_state(struct watch *watch, const struct pg_layout *layout,
                                         enum call_kind kind)
{
    struct read_hints *hints = &watch->hints;
    struct event *event = &watch->event;
    int is_client_recv = kind == CALL_RECEIVE && (int)event->args[0] == event->state.client_fd;
    enum client_phase phase = hints->phase;

    if (is_client_recv && hints->framing.bytes) /* they are about to be overwritten */
        framing_scan(&hints->framing, SCRATCH_OF_ENTER);
    if (event->nr == sigreturn_nr) {
        hints->unsafe_idle_periods = 2;
        watch->work.needs_baseline = 1;
    }
    if (phase != CLIENT_BUSY && !hints->unsafe_idle_periods) {
        if (is_client_recv) {
            event->state.wait_event = 0;
            return;
        }
        if (phase == CLIENT_RECV_EMPTY && hints->client_wait_event &&
            event->nr == hints->client_wait_nr) {
            event->state.wait_event = hints->client_wait_event;
            hints->phase = CLIENT_READY_SENT;
            return;
        }
    }
    hints->phase = CLIENT_BUSY;
    read_state(watch, layout, kind);
    if (phase == CLIENT_RECV_EMPTY && !hints->unsafe_idle_periods && !hints->client_wait_event) {
        hints->client_wait_event = event->state.wait_event;
        hints->client_wait_nr = event->nr;
    }
    if (is_client_recv && !event->state.flags && hints->unsafe_idle_periods)
        hints->unsafe_idle_periods--;
}

/* Call after a recv on the client's socket, once any input has been emitted. */
static __always_inline void note_client_recv(struct watch *watch, const struct pg_layout *layout)
{
    struct read_hints *hints = &watch->hints;

    if (hints->phase != CLIENT_BUSY)
        hints->phase = watch->event.result == -EAGAIN ? CLIENT_RECV_EMPTY : CLIENT_BUSY;
    if (hints->statement_start_is_stale && hints->input == INPUT_OPAQUE) {
        watch->statement_start = READ(__u64, layout->statement_start);
        hints->statement_start_is_stale = 0;
    }
}
