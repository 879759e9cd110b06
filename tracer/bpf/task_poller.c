#include "tracer/bpf/task_poller.h"

#include <bpf/bpf.h>
#include <errno.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/proc_path.h"
#include "tracer/bpf/task_map.h"
#include "tracer/peek.h"

/* User space's record of a watched process. */
struct task_record {
    struct event last;         /* its latest call, finished or not */
    __u32 calls;               /* finished, as far as the rings have been read */
    __u64 statement_start;     /* of the last statement that a peek reported */
    struct walk_budget budget; /* of the peeks */
    bool is_asleep;            /* blocked in `last` at a wait event, so it need not be read again */
};

struct task_poller {
    const struct bpf_map *watches, *program_servers;
    const struct pg_layout *layouts;
    GHashTable *tasks; /* by PID */
    struct task_record *latest;
    GPtrArray *peeked;
    uint64_t lost;
};

struct task_poller *task_poller_new(const struct bpf_map *watches,
                                    const struct bpf_map *program_servers,
                                    const struct pg_layout *layouts)
{
    struct task_poller self = {.watches = watches,
                               .program_servers = program_servers,
                               .layouts = layouts,
                               .tasks = g_hash_table_new_full(NULL, NULL, NULL, g_free),
                               .peeked = g_ptr_array_new_with_free_func(g_free)};

    return g_memdup2(&self, sizeof self);
}

void task_poller_free(struct task_poller *self)
{
    if (!self)
        return;
    g_hash_table_destroy(self->tasks);
    g_ptr_array_unref(self->peeked);
    g_free(self);
}

static struct task_record *find_task(struct task_poller *self, pid_t pid)
{
    if (!self->latest || self->latest->last.pid != pid)
        self->latest = g_hash_table_lookup(self->tasks, GINT_TO_POINTER(pid));
    return self->latest;
}

void task_poller_forget(struct task_poller *self, pid_t pid)
{
    self->latest = NULL;
    g_hash_table_remove(self->tasks, GINT_TO_POINTER(pid));
}

void task_poller_note(struct task_poller *self, const struct event *event)
{
    struct task_record *task = find_task(self, event->pid);

    if (task && event->since_ns < task->last.since_ns) /* of an earlier watch of that PID */
        return;
    if (event->type == EVENT_EXIT) {
        task_poller_forget(self, event->pid);
        return;
    }
    if (!task || task->last.since_ns != event->since_ns) {
        self->latest = task = g_new0(struct task_record, 1);
        task->last = *event;
        g_hash_table_insert(self->tasks, GINT_TO_POINTER(event->pid), task);
    }
    if (event_calls(event)) {
        task->last = *event;
        task->calls = event->sequence + event_calls(event);
        task->is_asleep = false;
    }
}

void task_poller_read_counters(struct event *event, struct clocks *clocks)
{
    int fd = peek_open_schedule(event->pid);
    struct schedule schedule;

    if (peek_schedule(fd, &schedule)) {
        clocks->queue_ns = schedule.queue_ns;
        event->context_switches = schedule.slices;
    }
    if (fd >= 0)
        close(fd);
    peek_page_faults(event);
}

static void queue_event(void *events, const struct event *event)
{
    g_ptr_array_add(events, g_memdup2(event, sizeof *event + event->payload_bytes));
}

/* Synthesises an EVENT_EXIT, in case the process's own was lost. */
static void queue_exit(struct task_poller *self, const struct task_record *task)
{
    struct event exit = peek_progress(&(struct watch){.event = task->last, .place = PLACE_RUNNING},
                                      &task->last.exit);

    exit.type = EVENT_EXIT;
    exit.sequence = task->calls;
    queue_event(self->peeked, &exit);
}

/* Task storage is reached through a pidfd, which a thread other than the first does not have. */
static bool is_live_thread(const struct task_record *task)
{
    g_autofree char *path = proc_path(task->last.pid, ".");

    return task->last.process_flags & PROCESS_FOLLOWED && access(path, F_OK) == 0;
}

/* Queues the calls that the BPF programs are holding back, which they will later emit again. */
static void queue_fold(struct task_poller *self, struct stored_watch *stored)
{
    struct event *event = &stored->fold.event;
    __u32 calls = stored->watch.held_calls;

    if (!calls || event->payload_bytes > sizeof stored->fold.slots)
        return;
    event->type = EVENT_FOLDED_CALLS;
    event->result = calls;
    queue_event(self->peeked, event);
}

/* Whether two reads show that the process has neither entered nor left a system call. */
static bool is_unchanged(const struct stored_watch *a, const struct stored_watch *b)
{
    const struct watch *watch = &a->watch, *again = &b->watch;

    return again->place == watch->place && again->event.sequence == watch->event.sequence &&
           again->event.enter.time_ns == watch->event.enter.time_ns &&
           again->held_calls == watch->held_calls &&
           (!watch->held_calls ||
            a->fold.event.sequence + watch->held_calls == watch->event.sequence);
}

/* Queues events with a process's current state, unless it makes a system call meanwhile. */
static void peek_process(struct task_poller *self, struct task_record *task)
{
    struct stored_watch stored = {0}, again = {0};
    struct event progress;
    guint first = self->peeked->len;
    pid_t pid = task->last.pid;
    int status = task_map_get(self->watches, pid, &stored);
    struct watch watch = stored.watch;
    /* The state is known to hold only between the two reads. */
    struct clocks now = {.time_ns = clock_now_ns()};

    if (status == EMFILE || status == ENFILE || status == ENOMEM)
        return;
    if (status || watch.event.since_ns != task->last.since_ns) {
        if (!is_live_thread(task))
            queue_exit(self, task);
        return;
    }
    queue_fold(self, &stored);
    if (watch.place == PLACE_UNSEEN)
        peek_blocked_call(&watch);
    if (watch.event.server == NO_SERVER)
        bpf_map_lookup_elem(bpf_map__fd(self->program_servers), &watch.event.program,
                            &watch.event.server);
    if (watch.place != PLACE_IN_CALL && watch.event.server != NO_SERVER) {
        watch.statement_start = task->statement_start;
        watch.work.budget = task->budget;
        peek_state(&watch, &self->layouts[watch.event.server], queue_event, self->peeked);
        task->budget = watch.work.budget;
    }
    task_poller_read_counters(&watch.event, &now);
    if (task_map_get(self->watches, pid, &again) || !is_unchanged(&stored, &again)) {
        g_ptr_array_set_size(self->peeked, (int)first);
        return;
    }
    task->statement_start = watch.statement_start;
    progress = peek_progress(&watch, &now);
    queue_event(self->peeked, &progress);
}

static void queue_still_blocked(struct task_poller *self, const struct task_record *task)
{
    struct event progress = task->last;

    progress.exit.time_ns = clock_now_ns();
    queue_event(self->peeked, &progress);
}

void task_poller_collect(struct task_poller *self, enum poll_depth depth, uint64_t lost)
{
    bool may_have_missed = lost != self->lost;
    GHashTableIter iter;
    struct task_record *task;

    self->lost = lost;
    g_hash_table_iter_init(&iter, self->tasks);
    while (g_hash_table_iter_next(&iter, NULL, (void **)&task)) {
        task->is_asleep &= !may_have_missed && depth != POLL_ALL;
        if (task->is_asleep)
            queue_still_blocked(self, task);
        else if (depth == POLL_ALL || task->last.exit.time_ns + WATCH_QUIET_NS < clock_now_ns())
            peek_process(self, task);
    }
}

/*
 * A peek is stale if a later system call has been delivered, and early if an earlier one has not.
 */
static bool is_current(const struct task_record *task, const struct event *peeked, bool is_whole)
{
    __s32 ahead = task ? (__s32)(peeked->sequence - task->calls) : 0;

    if (!task || task->last.since_ns != peeked->since_ns)
        return false;
    if (peeked->type == EVENT_EXIT)
        return is_whole;
    if (ahead < 0 && peeked->type == EVENT_FOLDED_CALLS) /* an earlier peek had its first calls */
        return ahead + (__s32)event_calls(peeked) > 0;
    return ahead == 0 || (ahead > 0 && is_whole);
}

/* A call that is brief enough to be folded can end with no event. */
static bool stays_until_next_event(const struct event *event)
{
    return event->type == EVENT_PROGRESS && event->nr != NO_CALL && event->state.wait_event &&
           (__s64)(event->exit.time_ns - event->enter.time_ns) > FOLD_MAX_CALL_NS;
}

void task_poller_deliver(struct task_poller *self, bool is_whole, event_handler *handler,
                         void *context)
{
    for (guint i = 0; i < self->peeked->len; i++) {
        const struct event *event = self->peeked->pdata[i];
        struct task_record *task = find_task(self, event->pid);

        if (!is_current(task, event, is_whole))
            continue;
        if (stays_until_next_event(event)) {
            task->last = *event;
            task->is_asleep = true;
        }
        task_poller_note(self, event);
        handler(context, event);
    }
    g_ptr_array_set_size(self->peeked, 0);
}
