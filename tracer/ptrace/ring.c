#include "tracer/ptrace/ring.h"

#include <stdatomic.h>
#include <string.h>
#include <sys/mman.h>

#include "tracer/peek.h"

/* A record that starts near the end runs on into spare room, so that none is ever split. */
#define SPARE_BYTES sizeof(struct event_buffer)

struct ring {
    size_t bytes;
    _Atomic uint64_t written, lost;
    _Alignas(64) _Atomic uint64_t read;
    _Alignas(64) char data[];
};

static size_t record_bytes(const struct event *event)
{
    return (sizeof *event + event->payload_bytes + 7) & ~(size_t)7;
}

struct ring *ring_new(size_t bytes)
{
    struct ring *ring = mmap(NULL, sizeof *ring + bytes + SPARE_BYTES, PROT_READ | PROT_WRITE,
                             MAP_SHARED | MAP_ANONYMOUS, -1, 0);

    if (ring == MAP_FAILED)
        return NULL;
    ring->bytes = bytes;
    return ring;
}

void ring_free(struct ring *ring)
{
    if (ring)
        munmap(ring, sizeof *ring + ring->bytes + SPARE_BYTES);
}

void ring_put(struct ring *ring, const struct event *event)
{
    uint64_t at = ring->written, end = at + record_bytes(event);

    if (end - ring->read > ring->bytes) {
        ring->lost++;
        return;
    }
    memcpy(ring->data + at % ring->bytes, event, sizeof *event + event->payload_bytes);
    ring->written = end;
}

void ring_drain(struct ring *ring, event_handler *handler, void *context)
{
    for (uint64_t at = ring->read, end = ring->written; at < end; ring->read = at) {
        const struct event *event = (const void *)(ring->data + at % ring->bytes);

        handler(context, event);
        at += record_bytes(event);
    }
}

uint64_t ring_lost(const struct ring *ring)
{
    return ring->lost;
}
