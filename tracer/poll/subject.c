#include "tracer/poll/subject.h"

#include <unistd.h>

#include "attach/backend.h"
#include "attach/process.h"
#include "base/clock.h"
#include "base/counter.h"

#define MOST_COUNTED_NS (150 * NS_PER_MS) /* between two readings of the active time */

void subject_init(struct subject *subject, pid_t pid, int server, const struct pg_layout *layout)
{
    *subject = (struct subject){.watch = peek_new_watch(pid, server, ROLE_SERVER_PROCESS),
                                .layout = layout,
                                .stat_fd = -1,
                                .schedule_fd = -1,
                                .io_fd = -1};
    subject->last.event = subject->watch.event;
    subject->last.write_calls = UNKNOWN_WRITE_CALLS;
    subject->last.active_ns = UNKNOWN_ACTIVE_NS;
}

void subject_release(struct subject *subject)
{
    if (subject->stat_fd >= 0)
        close(subject->stat_fd);
    if (subject->schedule_fd >= 0)
        close(subject->schedule_fd);
    if (subject->io_fd >= 0)
        close(subject->io_fd);
    subject->stat_fd = subject->schedule_fd = subject->io_fd = -1;
    g_clear_pointer(&subject->activity, g_free);
    g_clear_pointer(&subject->tuples, g_free);
    subject->last.activity = NULL;
    subject->last.tuples = NULL;
}

bool subject_identify(struct subject *subject)
{
    struct pg_identity identity;

    if (!backend_identify(subject->layout, subject->watch.event.pid, &identity))
        return false;
    subject->identity = identity;
    return true;
}

/* Most wait events say all. I/O needs its file, and a sleep with no wait event needs its call. */
static void find_call(struct watch *watch, bool is_running)
{
    uint32_t wait_event = watch->event.state.wait_event;

    watch->event.nr = is_running ? NO_CALL : UNKNOWN_CALL;
    if (!is_running && (!wait_event || WAIT_CLASS(wait_event) == WAIT_CLASS_IO))
        peek_blocked_call(watch);
    /* To drop one that has woken since would favour the waits that need no second read. */
    if (!is_running && wait_event && watch->event.nr == NO_CALL)
        watch->event.nr = UNKNOWN_CALL;
}

/* `is_whole` says that the status entry did not change under the read. */
static void note_activity(struct subject *subject, bool is_whole)
{
    const struct activity *activity = subject->activity;
    const struct backend_state *state = &subject->watch.event.state;

    subject->active = (struct active_count){0};
    subject->last.idle_since_ns = 0;
    if (!is_whole || !activity->state || !*activity->text) {
        subject->last.is_active =
            state->flags & STATE_IN_QUERY || (state->flags & STATE_IN_TRANSACTION &&
                                              WAIT_CLASS(state->wait_event) != WAIT_CLASS_CLIENT);
        return;
    }
    subject->last.is_active = activity->state == subject->layout->active_state;
    subject->active.is_known = subject->layout->active_time != 0;
    subject->active.finished_ns = (uint64_t)MAX(activity->active_us, 0) * NS_PER_US;
    if (subject->last.is_active)
        subject->active.since_ns = backend_time_ns(activity->state_start);
    else
        subject->last.idle_since_ns = backend_time_ns(activity->state_start);
}

static bool read_state(struct subject *subject)
{
    enum {
        TRIES = 2
    };
    struct watch *watch = &subject->watch;
    bool has_text = false;

    if (!subject->activity)
        subject->activity = g_new0(struct activity, 1);
    for (int i = 0; i < TRIES && !has_text; i++) {
        has_text = peek_running_state(watch, subject->layout, subject->activity);
        watch->identified = !(watch->event.state.flags & (STATE_STARTING | STATE_UNREADABLE));
        if (!watch->identified || !subject->layout->status_activity_offset)
            break;
    }
    subject->last.activity = has_text ? subject->activity->text : NULL;
    /* With track_activities off the text is empty, and the entry no longer changes. */
    subject->status =
        (struct status_mark){has_text && *subject->activity->text ? subject->activity->entry : 0,
                             subject->activity->changes};
    subject->last.activity_start_ns = has_text ? backend_time_ns(subject->activity->start) : 0;
    subject->last.xact_start_ns = backend_time_ns(subject->activity->xact_start);
    note_activity(subject, has_text);
    subject->buffers_written = MAX(subject->buffers_written, subject->activity->buffers_written);
    return !(watch->event.state.flags & STATE_UNREADABLE);
}

/* What cannot be read is taken to be the same. */
static bool still_holds(pid_t pid, uint64_t address, uint32_t value)
{
    uint32_t now = value;

    backend_read(pid, address, &now, sizeof now);
    return now == value;
}

/* It may have served a whole message since its state was read, and be back in the same wait. */
static bool has_same_state(const struct subject *subject)
{
    const struct event *event = &subject->watch.event;

    return still_holds(event->pid, subject->watch.wait_event_address, event->state.wait_event) &&
           (subject->status.address
                ? still_holds(event->pid, subject->status.address, subject->status.changes)
                : still_holds(event->pid, subject->layout->next_xact_id,
                              event->state.next_xact_id));
}

/* Only a statement that will span two polls can be given tuples. */
static void read_tuples(struct subject *subject)
{
    const uint64_t least_age_ns = 50 * NS_PER_MS;
    struct poll_event *last = &subject->last;

    if (!(last->event.state.flags & STATE_IN_QUERY) || !last->event.state.work.read_ns ||
        !subject->status.address ||
        last->event.exit.time_ns < last->activity_start_ns + least_age_ns)
        return;
    if (!subject->tuples)
        subject->tuples = g_new(struct event_buffer, 1);
    if (peek_tuples(&subject->watch, subject->layout, last->run_ns, subject->tuples) &&
        still_holds(last->event.pid, subject->status.address, subject->status.changes))
        last->tuples = &subject->tuples->event;
}

/* The state comes first, since a short sleep ends while the rest is read. */
static bool read_all(struct subject *subject)
{
    struct event *event = &subject->watch.event;
    struct schedule schedule = {0};
    struct process_stat process;

    if (subject->stat_fd < 0) {
        subject->stat_fd = process_open_stat(event->pid);
        subject->schedule_fd = peek_open_schedule(event->pid);
    }
    if (!read_state(subject) || !process_reread_stat(subject->stat_fd, &process) ||
        process.is_zombie)
        return false;
    find_call(&subject->watch, process.is_running);
    if (!peek_schedule(subject->schedule_fd, &schedule))
        schedule.run_ns = process_run_ns(event->pid);
    if (schedule.run_ns == PROCESS_IS_GONE) /* its exit has the counters of the last poll */
        return false;
    subject->is_asleep = event->nr != NO_CALL && has_same_state(subject);
    event->exit = (struct clocks){clock_now_ns(), schedule.queue_ns, 0};
    event->context_switches = schedule.slices;
    event->page_faults = process.page_faults;
    subject->last.event = *event;
    subject->last.run_ns = schedule.run_ns;
    subject->last.user_ticks = process.user_ticks;
    subject->last.kernel_ticks = process.kernel_ticks;
    read_tuples(subject);
    return true;
}

/* An open descriptor fails for good once its process is reaped, even if the PID is reused. */
static bool has_gone(struct subject *subject)
{
    struct process_stat process;

    if (subject->stat_fd < 0)
        return process_run_ns(subject->watch.event.pid) == PROCESS_IS_GONE;
    return !process_reread_stat(subject->stat_fd, &process) || process.is_zombie;
}

static uint64_t active_at(const struct active_count *count, uint64_t time_ns)
{
    return count->finished_ns + (count->since_ns ? rise(count->since_ns, time_ns) : 0);
}

/* Flushes are at least 500 ms apart, so one between two close readings leaves the count lower. */
static uint64_t active_since(const struct subject *subject, const struct active_count *before,
                             uint64_t before_ns)
{
    const struct poll_event *last = &subject->last;

    if (!before->is_known || !subject->active.is_known || last->weight_ns > MOST_COUNTED_NS ||
        subject->active.finished_ns < before->finished_ns)
        return UNKNOWN_ACTIVE_NS;
    return MIN(
        rise(active_at(before, before_ns), active_at(&subject->active, last->event.exit.time_ns)),
        last->weight_ns);
}

enum reading subject_read(struct subject *subject, const struct status_copy *statuses)
{
    struct poll_event *last = &subject->last;
    uint64_t before_ns = last->event.exit.time_ns;
    struct active_count active_before = subject->active;

    last->tuples = NULL;
    last->has_moved = !subject->is_asleep ||
                      (!(statuses && status_copy_is_unchanged(statuses, &subject->status)) &&
                       process_run_ns(last->event.pid) != last->run_ns);
    if (last->has_moved) {
        if (!read_all(subject)) {
            subject->active = (struct active_count){0};
            return has_gone(subject) ? READING_GONE : READING_FAILED;
        }
        subject->moved_ns = last->event.exit.time_ns;
    } else {
        last->event.exit.time_ns = clock_now_ns();
    }
    last->event.type = EVENT_POLL;
    last->weight_ns = last->event.exit.time_ns - before_ns;
    last->active_ns = active_since(subject, &active_before, before_ns);
    return last->has_moved ? READING_NEW : READING_UNMOVED;
}
