#include "tracer/sampler/tick_slots.h"

#include <bpf/bpf.h>
#include <glib.h>
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/kernel_release.h"

#include "samples.skel.h"

/* A lane holds the ticks of this long, within a total that only the least for each CPU exceeds. */
#define HOLD_NS (320 * NS_PER_MS)
#define MOST_SLOTS 32
#define MOST_CPUS_WITH_TWO 64

/* The kernel stamps a sample just before the program runs, or just after. */
#define STAMP_MARGIN_NS 20000

struct lane {
    struct tick_copy *slots; /* NULL for a CPU that has none */
    unsigned oldest;
};

struct tick_slots {
    struct samples_bpf *program;
    struct tick_copy *all;
    unsigned count, given, per_lane;
    int cpus;
    struct lane lanes[];
};

/*
 * From Linux 5.19 to 6.3, a read of user memory can take vmalloc's lock, and would deadlock if the
 * tick had interrupted its holder. A release's number does not show whether it has the fix.
 */
static bool reads_may_deadlock(void)
{
    long version = kernel_release();

    return !version || (version >= 519 && version <= 603);
}

struct tick_slots *tick_slots_new(struct samples_bpf *program, uint64_t period_ns)
{
    int cpus = MAX(libbpf_num_possible_cpus(), 1);
    unsigned online = (unsigned)MAX(sysconf(_SC_NPROCESSORS_ONLN), 1);
    struct tick_slots *slots = g_malloc0(sizeof *slots + (size_t)cpus * sizeof(struct lane));

    slots->program = program;
    slots->cpus = cpus;
    slots->per_lane = (unsigned)MAX(MIN(HOLD_NS / period_ns, MOST_SLOTS / online),
                                    online > MOST_CPUS_WITH_TWO ? 1 : 2);
    slots->count = slots->per_lane * online;
    program->bss->spares_the_kernel = reads_may_deadlock();
    bpf_map__set_max_entries(program->maps.lanes, (unsigned)cpus);
    bpf_map__set_max_entries(program->maps.slots, slots->count);
    return slots;
}

void tick_slots_free(struct tick_slots *slots)
{
    if (slots && slots->all)
        munmap(slots->all, slots->count * sizeof *slots->all);
    g_free(slots);
}

bool tick_slots_map(struct tick_slots *slots)
{
    void *memory = mmap(NULL, slots->count * sizeof *slots->all, PROT_READ | PROT_WRITE, MAP_SHARED,
                        bpf_map__fd(slots->program->maps.slots), 0);

    slots->all = memory == MAP_FAILED ? NULL : memory;
    return slots->all != NULL;
}

void tick_slots_add_cpu(struct tick_slots *slots, int cpu)
{
    struct tick_lane lane = {slots->given, slots->per_lane, 0};

    if (slots->given == slots->count ||
        bpf_map_update_elem(bpf_map__fd(slots->program->maps.lanes), &cpu, &lane, BPF_ANY) != 0)
        return;
    slots->lanes[cpu].slots = slots->all + slots->given;
    slots->given += slots->per_lane;
}

struct tick_copy *tick_slots_find(struct tick_slots *slots, int cpu, uint64_t time_ns)
{
    struct lane *lane = &slots->lanes[cpu];

    for (unsigned i = 0; lane->slots && i < slots->per_lane; i++) {
        struct tick_copy *copy = &lane->slots[lane->oldest];
        uint64_t end_ns = __atomic_load_n(&copy->end_ns, __ATOMIC_ACQUIRE);

        if (!end_ns || copy->start_ns > time_ns + STAMP_MARGIN_NS)
            break;
        lane->oldest = (lane->oldest + 1) % slots->per_lane;
        if (time_ns <= end_ns + STAMP_MARGIN_NS)
            return copy;
        tick_slots_release(copy); /* its sample was lost */
    }
    return NULL;
}

void tick_slots_release(struct tick_copy *copy)
{
    __atomic_store_n(&copy->end_ns, 0, __ATOMIC_RELEASE);
}
