/* Reads a backend's state as it enters a call: the kernel's twin of peek_state. */
#pragma once

/* A page that the process has never touched cannot be read here, and holds zeros. */
#define READ(type, address)                                                                        \
    ({                                                                                             \
        type value_ = 0;                                                                           \
        if (address)                                                                               \
            bpf_probe_read_user(&value_, sizeof value_, (void *)(address));                        \
        value_;                                                                                    \
    })

static __always_inline void read_name(char *name, __u64 pointer_address)
{
    bpf_probe_read_user_str(name, PG_NAME_BYTES, (void *)READ(__u64, pointer_address));
}

static __always_inline void emit_identity(struct watch *watch, const struct pg_layout *layout)
{
    struct event *event = reserve(watch, EVENT_IDENTITY, sizeof(struct pg_identity));
    struct pg_identity *identity;
    __u64 port = layout->port_database_offset ? READ(__u64, layout->port) : 0;

    if (!event)
        return;
    identity = (void *)(event + 1);
    __builtin_memset(identity, 0, sizeof *identity);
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

static __always_inline void emit_statement(struct watch *watch, const struct pg_layout *layout)
{
    __u64 start = READ(__u64, layout->statement_start), entry;

    if (start == watch->statement_start || !layout->status_activity_offset)
        return;
    watch->statement_start = start;
    if (watch->input_is_plain)
        return;
    entry = READ(__u64, layout->status_entry);
    if (entry)
        emit_text(watch, EVENT_STATEMENT, READ(__u64, entry + layout->status_activity_offset));
}

/* These move while a process starts, and then stay. Returns whether it is still starting. */
static __always_inline int locate_own_state(struct watch *watch, const struct pg_layout *layout)
{
    __u64 base = READ(__u64, layout->wait_event_base), port = READ(__u64, layout->port);

    watch->wait_event_address = base ? base + layout->wait_event_offset : 0;
    if (port)
        bpf_probe_read_user(&watch->event.state.client_fd, sizeof(__s32), (void *)port);
    return layout->processing_mode && READ(__u32, layout->processing_mode) != PG_NORMAL_PROCESSING;
}

static __always_inline __u32 read_unread_bytes(const struct pg_layout *layout)
{
    __s32 held = READ(__s32, layout->recv_length);
    __s32 used = held ? READ(__s32, layout->recv_pointer) : 0;

    return held > used ? held - used : 0;
}

static __always_inline __u32 read_work_flags(const struct pg_layout *layout, enum call_kind kind)
{
    __u32 flags = 0;

    if (READ(__u32, layout->block_state))
        flags |= STATE_IN_TRANSACTION;
    if (READ(__u64, layout->query_string))
        flags |= STATE_IN_QUERY;
    if (kind == CALL_SLEEP && READ(__s32, layout->commit_delay) > 0 &&
        READ(__u32, layout->critical_section))
        flags |= STATE_COMMIT_DELAY;
    return flags;
}

/* Reads are most of what a call costs, so none is made whose answer is known. */
static __always_inline void read_state(struct watch *watch, const struct pg_layout *layout,
                                       enum call_kind kind)
{
    struct backend_state *state = &watch->event.state;
    int starting = !watch->identified && locate_own_state(watch, layout);
    int with_client = (kind == CALL_RECEIVE || kind == CALL_SEND) &&
                      (int)watch->event.args[0] == state->client_fd;
    __u32 next_xact_id = 0, exiting = state->flags & STATE_EXITING;
    int at_rest = watch->identified && !watch->has_input && !state->flags && !state->unread_bytes;

    /* A counter that read as zero from a page that is swapped out would look like a wrap. */
    if (layout->next_xact_id &&
        bpf_probe_read_user(&next_xact_id, sizeof next_xact_id, (void *)layout->next_xact_id) &&
        state->next_xact_id) {
        state->wait_event = 0;
        state->flags |= STATE_UNREADABLE;
        return;
    }
    /* The client's socket never blocks: a backend waits for it in another call. */
    state->wait_event = with_client ? 0 : READ(__u32, watch->wait_event_address);
    if (!exiting && !with_client && !state->wait_event && READ(__u8, layout->exiting))
        exiting = STATE_EXITING;
    if (at_rest && next_xact_id == state->next_xact_id && layout->next_xact_id) {
        state->flags = exiting;
        return;
    }
    watch->has_input = 0;
    state->next_xact_id = next_xact_id;
    if (layout->wal_usage)
        bpf_probe_read_user(&state->wal, sizeof state->wal, (void *)layout->wal_usage);
    state->unread_bytes = kind == CALL_RECEIVE && with_client ? 0 : read_unread_bytes(layout);
    state->flags = (starting ? STATE_STARTING : 0) | exiting | read_work_flags(layout, kind);
    if (starting)
        return;
    if (!watch->identified)
        emit_identity(watch, layout);
    emit_statement(watch, layout);
}
