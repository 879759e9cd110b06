#include "tracer/sampler/sample_ring.h"

#include <errno.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#include "base/clock.h"
#include "tracer/sampler/perf_event.h"
#include "tracer/sampler/registers.h"

#define FORMAT_LOST (1U << 4) /* PERF_FORMAT_LOST, which older headers lack */
#define MAX_RECORD_BYTES (64 * 1024)
/* A sample takes the whole of its stack copy in the ring, however shallow the stack. */
#define SAMPLE_BYTES (STACK_COPY_BYTES + 512)
#define MIN_RING_BYTES (64 * 1024)
#define MAX_RING_BYTES (8 * 1024 * 1024)

struct sample_ring {
    int fd;
    struct perf_event_mmap_page *control;
    const uint8_t *data;
    size_t data_bytes;
    uint64_t announced_lost; /* by records in the ring */
    uint64_t counted_lost;   /* by the event itself */
    uint64_t throttles;
    uint64_t reported_lost;
};

struct lost_record {
    struct perf_event_header header;
    uint64_t id, count;
};

struct mmap2_record {
    struct perf_event_header header;
    uint32_t pid, tid;
    uint64_t start, length, offset;
    uint32_t major, minor;
    uint64_t inode, generation;
    uint32_t protection, flags;
    char path[];
};

static int open_event(const struct ring_settings *settings, pid_t pid, bool idle)
{
    struct perf_event_attr attr = {
        .type = PERF_TYPE_SOFTWARE,
        .config = PERF_COUNT_SW_CPU_CLOCK,
        .sample_period = settings->period_ns,
        .sample_type = PERF_SAMPLE_TIME | PERF_SAMPLE_CALLCHAIN | PERF_SAMPLE_REGS_USER |
                       PERF_SAMPLE_STACK_USER,
        .sample_regs_user = REGISTER_MASK,
        .sample_stack_user = STACK_COPY_BYTES,
        .read_format = settings->with_lost_count ? FORMAT_LOST : 0,
        .disabled = idle,
        .exclude_kernel = !settings->with_kernel,
        .exclude_callchain_user = 1, /* the kernel could only follow frame pointers */
        .use_clockid = 1,
        .clockid = CLOCK_MONOTONIC,
        /* New code is announced in order with the samples, even if the process then ends. */
        .mmap = 1,
        .mmap2 = 1,
        .comm = 1,
        .comm_exec = 1,
        /* Nobody waits on the ring, so spare the process the wake-ups. */
        .watermark = 1,
        .wakeup_watermark = MAX_RING_BYTES,
    };

    return perf_event_open_for(&attr, pid);
}

int sample_ring_probe(struct ring_settings *settings, GError **error)
{
    static const struct {
        bool kernel, lost_count;
    } attempts[] = {{true, true}, {true, false}, {false, true}, {false, false}};

    for (size_t i = 0; i < G_N_ELEMENTS(attempts); i++) {
        settings->with_kernel = attempts[i].kernel;
        settings->with_lost_count = attempts[i].lost_count;
        int fd = open_event(settings, 0, true);
        if (fd >= 0)
            return fd;
    }
    const char *refusal = perf_event_refusal(errno);
    (void)failed(error, "cannot sample the CPU: %s", refusal);
    return -1;
}

static size_t page_bytes(void)
{
    return (size_t)sysconf(_SC_PAGESIZE);
}

/* The kernel takes only powers of two. */
static size_t wanted_bytes(uint64_t period_ns, unsigned hold_ms)
{
    uint64_t samples = hold_ms * NS_PER_MS / period_ns;
    size_t bytes = MIN_RING_BYTES;

    while (bytes < samples * SAMPLE_BYTES && bytes < MAX_RING_BYTES)
        bytes *= 2;
    return bytes;
}

static bool map_ring(struct sample_ring *ring, pid_t pid, size_t bytes, GError **error)
{
    int cause = 0;

    for (; bytes >= MIN_RING_BYTES; bytes /= 2) {
        void *memory =
            mmap(NULL, page_bytes() + bytes, PROT_READ | PROT_WRITE, MAP_SHARED, ring->fd, 0);
        if (memory != MAP_FAILED) {
            ring->control = memory;
            ring->data = (const uint8_t *)memory + page_bytes();
            ring->data_bytes = bytes;
            return true;
        }
        cause = errno;
    }
    if (cause != EPERM)
        return failed(error, "cannot map a buffer to sample %d: %s", pid, g_strerror(cause));
    return failed(error,
                  "cannot sample %d: the limit on locked memory is reached; raise `ulimit -l` or "
                  "kernel.perf_event_mlock_kb, lower the frequency, or run with sudo",
                  pid);
}

struct sample_ring *sample_ring_new(const struct ring_settings *settings, pid_t pid,
                                    unsigned hold_ms, GError **error)
{
    int fd = open_event(settings, pid, false);

    if (fd < 0) {
        int cause = errno;
        if (cause != ESRCH)
            (void)failed(error, "cannot sample %d: %s", pid, perf_event_refusal(cause));
        return NULL;
    }
    struct sample_ring *ring = g_new0(struct sample_ring, 1);
    ring->fd = fd;
    if (map_ring(ring, pid, wanted_bytes(settings->period_ns, hold_ms), error))
        return ring;
    sample_ring_free(ring);
    return NULL;
}

void sample_ring_free(struct sample_ring *ring)
{
    if (!ring)
        return;
    if (ring->control)
        munmap(ring->control, page_bytes() + ring->data_bytes);
    close(ring->fd);
    g_free(ring);
}

/* The fields follow each other in the order of the PERF_SAMPLE_* bits. */
static struct raw_sample parse_sample(const struct perf_event_header *header)
{
    const uint64_t *word = (const uint64_t *)(header + 1);
    struct raw_sample sample = {
        .in_kernel = (header->misc & PERF_RECORD_MISC_CPUMODE_MASK) == PERF_RECORD_MISC_KERNEL,
    };

    sample.time_ns = *word++;
    sample.kernel_depth = *word++;
    sample.kernel_chain = word;
    word += sample.kernel_depth;
    if (sample.kernel_depth > 0 && sample.kernel_chain[0] == (uint64_t)PERF_CONTEXT_KERNEL) {
        sample.kernel_chain++;
        sample.kernel_depth--;
    }

    uint64_t abi = *word++;
    if (abi == PERF_SAMPLE_REGS_ABI_64)
        sample.registers = word;
    if (abi != PERF_SAMPLE_REGS_ABI_NONE)
        word += REGISTER_COUNT;

    uint64_t reserved_bytes = *word++;
    sample.stack = (const uint8_t *)word;
    if (reserved_bytes > 0)
        sample.stack_bytes = word[reserved_bytes / sizeof(*word)];
    return sample;
}

static struct mapped_file parse_mapping(const struct mmap2_record *record)
{
    return (struct mapped_file){
        .start = record->start,
        .end = record->start + record->length,
        .offset = record->offset,
        .device = makedev(record->major, record->minor),
        .inode = record->inode,
        .path = record->path,
    };
}

static void dispatch(struct sample_ring *ring, const struct perf_event_header *header,
                     const struct ring_reader *reader, void *context)
{
    if (header->type == PERF_RECORD_SAMPLE) {
        struct raw_sample sample = parse_sample(header);
        reader->sample(context, &sample);
    } else if (header->type == PERF_RECORD_MMAP2) {
        struct mapped_file code = parse_mapping((const struct mmap2_record *)header);
        reader->mapped(context, &code);
    } else if (header->type == PERF_RECORD_COMM && (header->misc & PERF_RECORD_MISC_COMM_EXEC)) {
        reader->executed(context);
    } else if (header->type == PERF_RECORD_LOST) {
        ring->announced_lost += ((const struct lost_record *)header)->count;
    } else if (header->type == PERF_RECORD_THROTTLE) {
        ring->throttles++; /* the kernel does not say how many it skips: one is the floor */
    }
}

/* Returns the next position. A record that wraps round the ring's end is put together first. */
static uint64_t read_record(struct sample_ring *ring, uint64_t position,
                            const struct ring_reader *reader, void *context)
{
    size_t offset = position & (ring->data_bytes - 1);
    size_t bytes_to_end = ring->data_bytes - offset;
    const struct perf_event_header *header = (const void *)(ring->data + offset);
    size_t bytes = header->size;
    uint64_t joined[MAX_RECORD_BYTES / sizeof(uint64_t)];

    if (bytes > bytes_to_end) {
        memcpy(joined, header, bytes_to_end);
        memcpy((uint8_t *)joined + bytes_to_end, ring->data, bytes - bytes_to_end);
        header = (const void *)joined;
    }
    dispatch(ring, header, reader, context);
    return position + bytes;
}

/* The ring announces a loss only ahead of its next record, which an ended process never writes. */
static void ask_for_lost_count(struct sample_ring *ring)
{
    struct {
        uint64_t count, lost;
    } value;

    if (read(ring->fd, &value, sizeof(value)) == sizeof(value))
        ring->counted_lost = value.lost;
}

uint64_t sample_ring_drain(struct sample_ring *ring, const struct ring_reader *reader,
                           void *context)
{
    uint64_t head = __atomic_load_n(&ring->control->data_head, __ATOMIC_ACQUIRE);
    uint64_t tail = ring->control->data_tail;
    bool was_full = head - tail + 2 * SAMPLE_BYTES > ring->data_bytes;

    while (tail < head) {
        tail = read_record(ring, tail, reader, context);
        __atomic_store_n(&ring->control->data_tail, tail, __ATOMIC_RELEASE);
    }
    if (was_full)
        ask_for_lost_count(ring);

    uint64_t before = ring->reported_lost;
    ring->reported_lost = MAX(ring->announced_lost, ring->counted_lost) + ring->throttles;
    return ring->reported_lost - before;
}
