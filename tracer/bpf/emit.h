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

/*
 * Whether input starts with a message whose statement the reader of events is sure to know: a whole
 * Query, or a Parse or Bind on a connection that it has followed from the start.
 */
static __always_inline int is_plain(const struct watch *watch, const __u8 *input, __u64 bytes)
{
    if (bytes < 5 || input[1] || input[2])
        return 0;
    if (input[0] == 'Q')
        return input[3] * 256ULL + input[4] == bytes - 1;
    return (input[0] == 'P' || input[0] == 'B') && watch->event.process_flags & PROCESS_BORN &&
           !lost_events;
}

static __always_inline void emit_input_in(struct watch *watch, __u64 bytes, const __u32 room_bytes)
{
    struct event *event = reserve(watch, EVENT_CALL, room_bytes);

    if (!event)
        return;
    if (bpf_probe_read_user(event + 1, bytes, (void *)watch->event.args[1]))
        bytes = 0;
    watch->input_is_plain = is_plain(watch, (const __u8 *)(event + 1), bytes);
    submit(event, bytes);
}

static __always_inline void emit_input(struct watch *watch, __u64 bytes)
{
    watch->has_input = 1;
    watch->input_is_plain = 0;
    if (bytes <= SHORT_PAYLOAD_BYTES)
        emit_input_in(watch, bytes, SHORT_PAYLOAD_BYTES);
    else if (bytes <= EVENT_MAX_TEXT_BYTES)
        emit_input_in(watch, bytes, EVENT_MAX_TEXT_BYTES);
    else if (bytes <= EVENT_MAX_INPUT_BYTES)
        emit_input_in(watch, bytes, EVENT_MAX_INPUT_BYTES);
    else
        emit(watch, EVENT_CALL);
}
