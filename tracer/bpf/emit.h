/*
 * Writes events to the ring buffers. The reader polls, so no event causes a wakeup. A process
 * always uses the same ring, which keeps its events in order; rings.h says why there are several.
 */
#pragma once

/* Room is reserved before the length of a text is known; most fit the smaller size. */
#define SHORT_PAYLOAD_BYTES 256

struct ring {
    __uint(type, BPF_MAP_TYPE_RINGBUF);
    __uint(max_entries, 1 << 16); /* only a template */
};

struct {
    __uint(type, BPF_MAP_TYPE_ARRAY_OF_MAPS);
    __uint(max_entries, WATCH_MAX_RINGS);
    __type(key, __u32);
    __array(values, struct ring);
} rings SEC(".maps");

/* Per CPU, to avoid contention when every CPU is dropping events. */
struct {
    __uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
    __uint(max_entries, 1);
    __type(key, __u32);
    __type(value, __u64);
} lost_events SEC(".maps");

const volatile __u32 ring_mask;

/* Set for a ring that was found full, and cleared by the reader once it has caught up. */
__u8 overflowing[WATCH_MAX_RINGS];

/* See tracer/windows.h. The second is the start of the open window, or zero. */
__u8 is_windowed;
__u64 window_since_ns;

/* The processes that the open window leaves out, by the low bits of their PIDs. */
__u8 skipped_pids[1 << 16];

static __always_inline void count_lost(__u32 events)
{
    __u32 key = 0;
    __u64 *lost = bpf_map_lookup_elem(&lost_events, &key);

    if (lost)
        __sync_fetch_and_add(lost, events);
}

/*
 * Starts an event as a copy of `source`, or counts `events` as lost. Test the result at once. With
 * any code in between the compiler tests it twice, and the verifier of Linux 6.1 rejects that.
 */
static __always_inline struct event *reserve_for(struct watch *watch, const struct event *source,
                                                 __u32 events, const __u32 room_bytes)
{
    __u32 index = watch->event.pid & ring_mask & (WATCH_MAX_RINGS - 1), key = index;
    void *ring = overflowing[index] ? 0 : bpf_map_lookup_elem(&rings, &key);
    struct event *event = ring ? bpf_ringbuf_reserve(ring, sizeof *event + room_bytes, 0) : 0;

    if (!event) {
        if (ring)
            overflowing[index] = 1;
        count_lost(events);
        watch->hints.has_missed_input = 1;
        return 0;
    }
    *event = *source;
    return event;
}

static __always_inline struct event *reserve(struct watch *watch, enum event_type type,
                                             const __u32 room_bytes)
{
    watch->event.type = type;
    return reserve_for(watch, &watch->event, 1, room_bytes);
}

static __always_inline void submit(struct event *event, __u32 payload_bytes)
{
    event->payload_bytes = payload_bytes;
    bpf_ringbuf_submit(event, BPF_RB_NO_WAKEUP);
}

static __always_inline void emit(struct watch *watch, enum event_type type)
{
    struct event *event = reserve(watch, type, 0);

    if (event)
        submit(event, 0);
}

/* Returns zero, having emitted nothing, if the caller should retry with more room. */
static __always_inline int emit_text_in(struct watch *watch, enum event_type type, __u64 address,
                                        const __u32 room_bytes)
{
    struct event *event = reserve(watch, type, room_bytes);
    long bytes;

    if (!event)
        return 1;
    bytes = bpf_probe_read_user_str(event + 1, room_bytes, (void *)address);
    if (bytes == room_bytes && room_bytes < EVENT_MAX_TEXT_BYTES) {
        bpf_ringbuf_discard(event, BPF_RB_NO_WAKEUP);
        return 0;
    }
    submit(event, bytes > 0 ? bytes - 1 : 0);
    return 1;
}

static __always_inline void emit_text(struct watch *watch, enum event_type type, __u64 address)
{
    if (!emit_text_in(watch, type, address, SHORT_PAYLOAD_BYTES))
        emit_text_in(watch, type, address, EVENT_MAX_TEXT_BYTES);
}

/*
 * Linux 6.1's verifier forgets a bound if the compiler has put the value on the stack before
 * testing it. In assembly, the register that is tested is the one that is used.
 */
static __always_inline __u64 at_most(__u64 value, __u64 limit)
{
    asm volatile("if %0 <= %1 goto +1\n%0 = %1" : "+r"(value) : "r"(limit));
    return value;
}
