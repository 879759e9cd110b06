/*
 * Reads the counters of a backend's work. Both the BPF programs and user space compile this, as
 * they do tracer/backend_state.h.
 *
 * The counts by relation are those that the backend has yet to give to the statistics system. There
 * is an entry for each relation that it has used in the last second or so, so reading them is
 * rationed, in runs that are long enough to cover whole transactions.
 */
#pragma once

#include "tracer/backend_state.h"
#include "tracer/client_io.h"

/* Counters are read at each reply, and this often during a statement that makes system calls. */
#define WORK_READING_NS 10000000ULL

/* A walk is charged in the backend's own time: 500 times what it takes in the kernel. */
#define WALK_ENTRY_COST_NS 100000ULL
#define WALK_OVERHEAD_ENTRIES 10
#define WALK_MOST_CREDIT_NS 1000000000ULL
#define WALK_RUN_CREDIT_NS 250000000ULL /* what a run starts with, as does a new backend */

#define WALK_MOST_ENTRIES 1024
#define WALK_ARRAY_ENTRIES_OFFSET 16 /* in a TabStatusArray */

struct work_variables {
    __u64 buffers[4]; /* the start of a BufferUsage */
    __u64 query_id;
    __u32 subtransaction_id;
};

static __always_inline bool is_reply(const struct event *event, enum call_kind kind)
{
    return kind == CALL_SEND && is_client_io(event, kind) &&
           !(event->state.flags & (STATE_IN_QUERY | STATE_STARTING));
}

/* Call it after read_backend_state. */
static __always_inline bool work_is_due(const struct watch *watch, enum call_kind kind)
{
    const struct event *event = &watch->event;

    if (event->state.client_fd < 0 || event->state.flags & (STATE_STARTING | STATE_UNREADABLE))
        return false;
    return is_reply(event, kind) || !event->state.work.read_ns ||
           (event->state.flags & STATE_IN_QUERY &&
            event->enter.time_ns > event->state.work.read_ns + WORK_READING_NS);
}

static __always_inline void load_work_counters(struct state_reader *reader, struct watch *watch,
                                               const struct pg_layout *layout,
                                               struct work_variables *now)
{
    if (!watch->work.status_entry && layout->work.query_id_offset)
        watch->work.status_entry = read_pointer(reader, layout->status_entry);
    LOAD(reader, layout->work.buffer_usage, now->buffers);
    LOAD(reader, layout->work.subtransaction_id, now->subtransaction_id);
    if (watch->work.status_entry)
        LOAD(reader, watch->work.status_entry + layout->work.query_id_offset, now->query_id);
}

/* A backend has hit buffers as it started, so none means that they could not be read. */
static __always_inline void decode_work_counters(struct watch *watch,
                                                 const struct work_variables *now, __u64 now_ns)
{
    if (now->buffers[0])
        watch->event.state.work =
            (struct work_counters){now_ns,          now->query_id,   now->buffers[0],
                                   now->buffers[1], now->buffers[2], now->subtransaction_id};
}

static __always_inline void read_work_counters(struct state_reader *reader, struct watch *watch,
                                               const struct pg_layout *layout, __u64 now_ns)
{
    struct work_variables now = {0};

    load_work_counters(reader, watch, layout, &now);
    if (reader_flush(reader))
        decode_work_counters(watch, &now, now_ns);
}

/*
 * The address of the last REPLY_TAIL_BYTES of the reply that a finished send held; zero for none.
 * Under TLS, the backend's own buffer still has them in the clear.
 */
static __always_inline __u64 locate_reply_tail(struct state_reader *reader, struct watch *watch,
                                               const struct pg_layout *layout)
{
    const struct event *event = &watch->event;
    __u64 start = event->args[1];
    __u32 bytes = event->args[2];

    if (!is_reply(event, CALL_SEND) || (__u64)event->result != event->args[2])
        return 0;
    if (layout->work.send_buffer && start != watch->work.send_buffer) {
        LOAD(reader, layout->work.send_buffer, start);
        LOAD(reader, layout->work.send_pointer, bytes);
        if (!reader_flush(reader))
            return 0;
        watch->work.send_buffer = start;
    }
    return start + bytes - REPLY_TAIL_BYTES;
}

/*
 * At a system call's entry. An idle backend gives up its counts on a signal, so they are read again
 * before its next input.
 */
static __always_inline bool walk_is_due(struct watch *watch, const struct pg_layout *layout,
                                        enum call_kind kind)
{
    __u64 read_ns = watch->event.state.work.read_ns;

    if (watch->work.needs_baseline && kind == CALL_RECEIVE && read_ns)
        watch->work.needs_baseline = 0;
    else if (read_ns != watch->event.enter.time_ns)
        return false;
    return layout->work.pending_tables;
}

/* `clock_ns` is the time that the backend has run, or else that it has been watched. */
static __always_inline bool walk_is_affordable(struct walk_budget *budget, __u64 clock_ns)
{
    __s64 credit = (__s64)(clock_ns + WALK_RUN_CREDIT_NS - budget->spent_ns);

    if (credit > (__s64)WALK_MOST_CREDIT_NS)
        budget->spent_ns += credit - WALK_MOST_CREDIT_NS;
    budget->is_resting = credit < (budget->is_resting ? (__s64)WALK_RUN_CREDIT_NS : 1);
    return !budget->is_resting;
}

static __always_inline void walk_charge(struct walk_budget *budget, const struct table_walk *walk,
                                        __u32 factor)
{
    budget->spent_ns += (walk->entries + WALK_OVERHEAD_ENTRIES) * WALK_ENTRY_COST_NS * factor;
}

static __always_inline void walk_start(struct state_reader *reader, struct table_walk *walk,
                                       const struct pg_work_layout *layout)
{
    *walk = (struct table_walk){0};
    LOAD(reader, layout->pending_tables, walk->next);
    reader_flush(reader);
}

/* Up to 14 the entries are in a chain of arrays. Returns the next one's address, or zero. */
static __always_inline __u64 next_in_arrays(struct state_reader *reader, struct table_walk *walk,
                                            const struct pg_work_layout *layout)
{
    struct {
        __u64 next;
        __u32 used, padding;
    } array = {0};

    if (walk->left_in_array) {
        walk->left_in_array--;
        return walk->table += layout->table_bytes;
    }
    if (walk->next && !(LOAD(reader, walk->next, array) && reader_flush(reader)))
        return 0;
    walk->is_whole = !array.used;
    if (!array.used)
        return 0;
    walk->table = walk->next + WALK_ARRAY_ENTRIES_OFFSET;
    walk->next = array.next;
    walk->left_in_array = array.used - 1;
    return walk->table;
}

/* From 15 they hang from a circular list of PgStat_EntryRef, each of which ends with its links. */
static __always_inline __u64 next_in_list(struct state_reader *reader, struct table_walk *walk,
                                          const struct pg_work_layout *layout)
{
    struct {
        __u64 keys[2], unused, pending, previous, next;
    } reference = {0};

    walk->is_whole = walk->next == layout->pending_tables - sizeof reference.previous;
    if (walk->is_whole)
        return 0;
    LOAD(reader, walk->next - __builtin_offsetof(__typeof__(reference), previous), reference);
    if (!reader_flush(reader))
        return 0;
    walk->keys[0] = reference.keys[0];
    walk->keys[1] = reference.keys[1];
    walk->next = reference.next;
    return reference.pending;
}

static __always_inline bool is_relation_key(struct state_reader *reader, __u64 address,
                                            const struct pg_work_layout *layout, __u32 oid)
{
    struct {
        __u32 kind, database, oid;
    } key = {0};

    LOAD(reader, address, key);
    return reader_flush(reader) && key.kind == layout->relation_kind && key.oid == oid;
}

/*
 * Reads the next entry, and adds it to `out` if it is that of a relation that has been used. False
 * at the end, where `is_whole` says whether all were read.
 */
static __always_inline bool walk_step(struct state_reader *reader, struct table_walk *walk,
                                      const struct pg_work_layout *layout,
                                      struct relation_counts *out)
{
    __u64 table = layout->relation_kind ? next_in_list(reader, walk, layout)
                                        : next_in_arrays(reader, walk, layout);
    struct {
        __u32 oid, flags;
        __u64 transaction, scans, read, fetched;
    } start = {0};
    __u64 buffers = 0;

    if (!table)
        return false;
    walk->entries++;
    LOAD(reader, table, start);
    LOAD(reader, table + layout->table_buffers_offset, buffers);
    if (!reader_flush(reader) || !(buffers | start.scans))
        return true;
    /* A minor release added a member, so the key's pointer is in one of two places. */
    if (layout->relation_kind && !is_relation_key(reader, walk->keys[0], layout, start.oid) &&
        !is_relation_key(reader, walk->keys[1], layout, start.oid))
        return true;
    *out = (struct relation_counts){start.oid, start.scans, start.read, start.fetched, buffers};
    return ++walk->relations < EVENT_MAX_RELATIONS;
}
