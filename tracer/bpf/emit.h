/* Puts events in the ring buffer. The reader polls, so no event wakes anybody. */
#pragma once

/* Room is reserved before the length of a text is known; most fit the smaller size. */
#define SHORT_PAYLOAD_BYTES 256

struct {
    __uint(type, BPF_MAP_TYPE_RINGBUF);
    __uint(max_entries, 16 << 20);
} events SEC(".maps");

__u64 lost_events;

static __always_inline struct event *reserve(const struct watch *watch, enum event_type type,
                                             const __u32 room_bytes)
{
    struct event *event = bpf_ringbuf_reserve(&events, sizeof *event + room_bytes, 0);

    if (!event) {
        __sync_fetch_and_add(&lost_events, 1);
        return 0;
    }
    *event = watch->event;
    event->type = type;
    return event;
}

static __always_inline void submit(struct event *event, __u32 payload_bytes)
{
    event->payload_bytes = payload_bytes;
    bpf_ringbuf_submit(event, BPF_RB_NO_WAKEUP);
}

static __always_inline void emit(const struct watch *watch, enum event_type type)
{
    struct event *event = reserve(watch, type, 0);

    if (event)
        submit(event, 0);
}

/* Returns zero, having emitted nothing, if the text needs more room and more can be had. */
static __always_inline int emit_text_in(const struct watch *watch, enum event_type type,
                                        __u64 address, const __u32 room_bytes)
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

static __always_inline void emit_text(const struct watch *watch, enum event_type type,
                                      __u64 address)
{
    if (!emit_text_in(watch, type, address, SHORT_PAYLOAD_BYTES))
        emit_text_in(watch, type, address, EVENT_MAX_TEXT_BYTES);
}

static __always_inline void emit_input_in(const struct watch *watch, __u64 bytes,
                                          const __u32 room_bytes)
{
    struct event *event = reserve(watch, EVENT_CALL, room_bytes);

    if (event)
        submit(event,
               bpf_probe_read_user(event + 1, bytes, (void *)watch->event.args[1]) ? 0 : bytes);
}

static __always_inline void emit_input(const struct watch *watch, __u64 bytes)
{
    if (bytes <= SHORT_PAYLOAD_BYTES)
        emit_input_in(watch, bytes, SHORT_PAYLOAD_BYTES);
    else if (bytes <= EVENT_MAX_TEXT_BYTES)
        emit_input_in(watch, bytes, EVENT_MAX_TEXT_BYTES);
    else if (bytes <= EVENT_MAX_INPUT_BYTES)
        emit_input_in(watch, bytes, EVENT_MAX_INPUT_BYTES);
    else
        emit(watch, EVENT_CALL);
}
