#include "tracer/poll/last_work.h"

#include <math.h>

struct wal_usage extrapolate_wal(const struct backend_state *last, uint32_t first_xact_id,
                                 uint32_t final_xact_id, uint64_t most_bytes)
{
    double seen = fmax(last->next_xact_id - first_xact_id, 1);
    double growth = 1 + fmin((final_xact_id - last->next_xact_id) / seen,
                             (double)most_bytes / fmax((double)last->wal.bytes, 1));

    return (struct wal_usage){(uint64_t)((double)last->wal.records * growth),
                              (uint64_t)((double)last->wal.full_page_images * growth),
                              (uint64_t)((double)last->wal.bytes * growth)};
}

void extrapolate_schedule(struct poll_event *last, uint32_t first_xact_id, uint32_t final_xact_id,
                          uint64_t now_ns)
{
    uint32_t last_xact_id = last->event.state.next_xact_id;
    double growth = fmin((final_xact_id - last_xact_id) / fmax(last_xact_id - first_xact_id, 1),
                         (double)(now_ns - last->event.exit.time_ns) /
                             fmax((double)(last->run_ns + last->event.exit.queue_ns), 1));

    if (!last->crowd.weight_ns)
        return;
    last->run_ns += (uint64_t)((double)last->run_ns * growth);
    last->event.exit.queue_ns += (uint64_t)((double)last->event.exit.queue_ns * growth);
}

uint64_t extrapolate_writes(const struct poll_event *poll, struct writes_reading first,
                            struct writes_reading last)
{
    const double most_each = 2, most_growth = 10;
    double seen = (int32_t)(last.xact_id - first.xact_id);
    double unseen = (int32_t)(poll->event.state.next_xact_id - last.xact_id);

    if (!last.xact_id || seen <= 0 || unseen <= 0)
        return poll->write_calls;
    return last.calls +
           (uint64_t)llround(fmin((double)(last.calls - first.calls) / seen, most_each) *
                             fmin(unseen, most_growth * seen));
}
