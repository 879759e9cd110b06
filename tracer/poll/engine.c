/*
 * The poll engine. It has no hook and stops nothing: each poll reads the counters and the state of
 * a few processes in turn. One that has not run since the last poll costs a single clock read.
 */
#include "tracer/engine.h"

#include <unistd.h>

#include "attach/backend.h"
#include "attach/peer.h"
#include "attach/process.h"
#include "base/clock.h"
#include "tracer/poll/cadence.h"
#include "tracer/poll/crowd.h"
#include "tracer/poll/last_work.h"
#include "tracer/poll/newcomers.h"

#define READS_PER_POLL 6
#define READS_OF_A_CROWD 4 /* a fast one, with windows; at any moment its members are alike */
#define CHECKS_PER_READ 8  /* of processes that have not run, which cost that much less */
#define NEW_CHECKS_PER_POLL 256
#define IDLE_CHECKS_PER_POLL 4

/* Otherwise a copy of idle processes' statuses costs more than reading their clocks. */
#define LEAST_COPIED 64
#define MOST_BYTES_EACH 4096

/* A process that has slept this long outside a transaction leaves the active ones. */
#define IDLE_AFTER_NS (200 * NS_PER_MS)

struct polled_server {
    struct poll_engine *engine;
    const struct server *server;
    struct slot_ledger *slots;        /* NULL if it has no shared counters */
    struct newcomers *newcomers;      /* NULL unless it is followed */
    struct status_copy idle_statuses; /* empty but for a sweep of the idle processes */
};

enum standing {
    STANDING_ACTIVE,
    STANDING_NEW, /* it awaits its first query */
    STANDING_IDLE,
    STANDING_UNWATCHED, /* only its WAL is read, to tell that from brief backends' */
    STANDING_COUNT,
};

struct process {
    struct subject subject;
    enum standing standing;
    struct crowd_member member;
    GList link;           /* in the queue of its standing */
    struct wal_usage wal; /* as far as the slot ledger has been told */
    uint32_t first_xact_id;
    struct writes_reading first_writes, last_writes; /* once the subject's have been read */
};

struct poll_engine {
    struct engine engine;
    struct engine *tracer;
    struct polled_server servers[WATCH_MAX_SERVERS];
    int server_count;
    GHashTable *processes;         /* by PID */
    GQueue queues[STANDING_COUNT]; /* the next to be read comes first */
    GArray *clients;               /* PIDs whose descendants are our own clients; NULL for any */
    GArray *lent;                  /* the PIDs of the newcomers that the tracer was last told of */
    uint64_t polled_ns, pause_ns;  /* the start of the latest poll, and the time before it */
    struct cadence cadence;
    struct crowd_poll crowd;
    uint64_t members_until_ns; /* after this, no process is a member of a crowd */
    bool is_sweeping;          /* it is reading every process, as for the end of a period */
    event_handler *handler;    /* these two, during a poll */
    void *context;
};

static struct polled_server *server_of(struct poll_engine *self, const struct process *process)
{
    return &self->servers[process->subject.watch.event.server];
}

static struct process *find_process(const struct poll_engine *self, pid_t pid)
{
    return g_hash_table_lookup(self->processes, GINT_TO_POINTER(pid));
}

/* Puts it last in that queue. */
static void set_standing(struct poll_engine *self, struct process *process, enum standing standing)
{
    g_queue_unlink(&self->queues[process->standing], &process->link);
    g_queue_push_tail_link(&self->queues[standing], &process->link);
    process->standing = standing;
    if (standing >= STANDING_IDLE)
        subject_release(&process->subject);
}

static void free_process(void *process)
{
    subject_release(&((struct process *)process)->subject);
    g_free(process);
}

static void remove_process(struct poll_engine *self, struct process *process)
{
    pid_t pid = process->subject.watch.event.pid;

    if (self->tracer && process->standing != STANDING_UNWATCHED)
        self->tracer->ops->forget(self->tracer, pid);
    g_queue_unlink(&self->queues[process->standing], &process->link);
    g_hash_table_remove(self->processes, GINT_TO_POINTER(pid));
}

static struct process *add_process(struct poll_engine *self, const struct subject *subject,
                                   enum standing standing)
{
    const struct event *event = &subject->watch.event;
    struct process *process = find_process(self, event->pid);

    if (process)
        remove_process(self, process);
    process = g_new(struct process, 1);
    *process = (struct process){*subject, standing, .link.data = process};
    g_queue_push_tail_link(&self->queues[standing], &process->link);
    g_hash_table_insert(self->processes, GINT_TO_POINTER(event->pid), process);
    if (self->tracer && standing != STANDING_UNWATCHED)
        self->tracer->ops->watch(self->tracer, event->server, event->pid, NULL);
    return process;
}

static void note_wal(struct poll_engine *self, struct process *process, struct wal_usage wal)
{
    struct slot_ledger *slots = server_of(self, process)->slots;

    if (slots && wal.bytes >= process->wal.bytes && wal.records >= process->wal.records)
        slot_ledger_add_wal(slots, wal.records - process->wal.records,
                            wal.bytes - process->wal.bytes);
    process->wal = wal;
}

/* It exited since it was last read, and since the last poll. */
static void end_process(struct poll_engine *self, struct process *process)
{
    struct poll_event exit = process->subject.last;
    bool is_watched = process->standing != STANDING_UNWATCHED;

    exit.event.type = EVENT_EXIT;
    exit.event.state.flags = STATE_EXITING;
    exit.weight_ns = clock_now_ns() - exit.event.exit.time_ns;
    exit.weight_ns -= MIN(exit.weight_ns, self->pause_ns) / 2;
    exit.event.exit.time_ns += exit.weight_ns;
    exit.activity = NULL;
    exit.write_calls = extrapolate_writes(&exit, process->first_writes, process->last_writes);
    exit.active_ns = UNKNOWN_ACTIVE_NS;
    remove_process(self, process);
    if (is_watched)
        self->handler(self->context, &exit.event);
}

static void on_final_count(void *context, pid_t pid, uint32_t next_xact_id)
{
    struct poll_engine *self = context;
    struct process *process = find_process(self, pid);
    struct backend_state *state = process ? &process->subject.last.event.state : NULL;

    if (!process)
        return;
    if (process->standing != STANDING_UNWATCHED &&
        (int32_t)(next_xact_id - state->next_xact_id) > 0) {
        state->wal = extrapolate_wal(state, process->first_xact_id, next_xact_id,
                                     slot_ledger_unexplained_wal(server_of(self, process)->slots));
        note_wal(self, process, state->wal);
        extrapolate_schedule(&process->subject.last, process->first_xact_id, next_xact_id,
                             clock_now_ns());
        state->next_xact_id = next_xact_id;
    }
    end_process(self, process);
}

static void update_slots(struct polled_server *server)
{
    if (server->slots)
        slot_ledger_update(server->slots, on_final_count, server->engine);
}

/* Its slot has its final count. */
static void find_gone(struct poll_engine *self, struct process *process)
{
    pid_t pid = process->subject.watch.event.pid;

    update_slots(server_of(self, process));
    if ((process = find_process(self, pid)))
        end_process(self, process);
}

static void read_writes(struct process *process)
{
    struct subject *subject = &process->subject;
    struct process_io io;

    subject->writes_read_ns = subject->moved_ns;
    if (subject->io_fd < 0)
        subject->io_fd = process_open_io(subject->last.event.pid);
    if (!process_reread_io(subject->io_fd, &io))
        return;
    subject->last.write_calls = io.write_calls;
    if (subject->layout->work.writes_each_page)
        subject->last.page_writes = subject->buffers_written;
    process->last_writes =
        (struct writes_reading){io.write_calls, subject->last.event.state.next_xact_id};
    if (!process->first_writes.xact_id)
        process->first_writes = process->last_writes;
}

static void put_first(struct poll_engine *self, struct process *process)
{
    if (!process || process->standing != STANDING_ACTIVE)
        return;
    g_queue_unlink(&self->queues[STANDING_ACTIVE], &process->link);
    g_queue_push_head_link(&self->queues[STANDING_ACTIVE], &process->link);
}

static enum standing standing_of(const struct process *process)
{
    const struct subject *subject = &process->subject;
    const struct poll_event *last = &subject->last;

    if (last->event.state.flags & STATE_IN_TRANSACTION)
        return STANDING_ACTIVE;
    if (subject->is_asleep && WAIT_CLASS(last->event.state.wait_event) == WAIT_CLASS_CLIENT &&
        awaits_first_query(last) && last->event.state.next_xact_id == process->first_xact_id)
        return STANDING_NEW;
    return subject->moved_ns + IDLE_AFTER_NS > last->event.exit.time_ns ? STANDING_ACTIVE
                                                                        : STANDING_IDLE;
}

static enum reading poll_process(struct poll_engine *self, struct process *process, bool is_probe)
{
    struct subject *subject = &process->subject;
    struct poll_event *last = &subject->last;
    uint32_t switches_before = last->event.context_switches;
    uint32_t xact_id_before = last->event.state.next_xact_id;
    uint64_t run_before_ns = last->run_ns;
    enum reading reading = subject_read(subject, &server_of(self, process)->idle_statuses);

    if (reading == READING_GONE)
        find_gone(self, process);
    else if (reading == READING_FAILED)
        set_standing(self, process, STANDING_ACTIVE);
    if (reading <= READING_FAILED)
        return reading;
    note_wal(self, process, last->event.state.wal);
    if (self->tracer && (self->is_sweeping || !subject->writes_read_ns) &&
        subject->moved_ns > subject->writes_read_ns)
        read_writes(process);
    set_standing(self, process, standing_of(process));
    cadence_note(&self->cadence, last,
                 (struct headway){last->event.context_switches - switches_before,
                                  last->event.state.next_xact_id - xact_id_before,
                                  last->run_ns - run_before_ns},
                 self->queues[STANDING_ACTIVE].length);
    last->is_probe = is_probe;
    crowd_poll_add(&self->crowd, &process->member, subject, xact_id_before);
    self->members_until_ns = MAX(self->members_until_ns, process->member.until_ns);
    self->handler(self->context, &last->event);
    return reading;
}

/* Reads each at most once, until the budget is spent. */
static void poll_queue(struct poll_engine *self, enum standing standing, size_t checks)
{
    GQueue *queue = &self->queues[standing];

    for (guint left = queue->length; left > 0 && queue->head && checks > 0; left--) {
        size_t cost =
            poll_process(self, queue->head->data, false) == READING_UNMOVED ? 1 : CHECKS_PER_READ;

        checks -= MIN(cost, checks);
    }
}

static void read_unwatched_wal(struct poll_engine *self, struct process *process, bool is_first)
{
    struct subject *subject = &process->subject;
    uint64_t run_ns = process_run_ns(subject->watch.event.pid);
    struct wal_usage wal = process->wal;

    if (run_ns == PROCESS_IS_GONE) {
        remove_process(self, process);
        return;
    }
    if (run_ns != subject->last.run_ns)
        backend_read(subject->watch.event.pid, subject->layout->wal_usage, &wal, sizeof wal);
    subject->last.run_ns = run_ns;
    if (is_first)
        process->wal = wal;
    note_wal(self, process, wal);
    set_standing(self, process, STANDING_UNWATCHED);
}

static bool is_own_client(void *context, pid_t pid)
{
    const GArray *clients = ((struct polled_server *)context)->engine->clients;

    for (guint i = 0; i < clients->len; i++)
        if (peer_descends_from(pid, g_array_index(clients, pid_t, i)))
            return true;
    return false;
}

static void on_newcomer_poll(void *context, const struct event *event)
{
    struct poll_engine *self = ((struct polled_server *)context)->engine;

    self->handler(self->context, event);
}

static bool is_watched(void *context, pid_t pid)
{
    const struct process *process = find_process(((struct polled_server *)context)->engine, pid);

    return process && process->standing != STANDING_UNWATCHED;
}

/* Its counters are taken from its birth, so its first event is of that moment. */
static uint32_t on_lasting(void *context, struct subject *subject)
{
    struct polled_server *server = context;
    struct poll_engine *self = server->engine;
    struct event *event = &subject->watch.event;
    struct {
        struct event event;
        struct pg_identity identity;
    } identified;
    struct poll_event birth = {.write_calls = 0};
    struct process *process;
    /* If it has just exited it has no slot and cannot be read, and its slot has counted it. */
    uint32_t first_id = subject->last.event.state.next_xact_id;
    pid_t pid = event->pid;
    bool has_slot;

    update_slots(server);
    has_slot = server->slots && slot_ledger_claim(server->slots, pid, &first_id);
    if (!has_slot)
        backend_read(pid, subject->layout->next_xact_id, &first_id, sizeof first_id);
    event->process_flags =
        PROCESS_BORN | (self->clients && is_own_client(server, pid) ? PROCESS_OWN_CLIENT : 0);
    birth.event = (struct event){.type = EVENT_POLL,
                                 .server = event->server,
                                 .process_flags = event->process_flags,
                                 .pid = pid,
                                 .since_ns = event->since_ns,
                                 .exit.time_ns = event->since_ns,
                                 .state = {.next_xact_id = first_id, .flags = STATE_STARTING},
                                 .nr = NO_CALL};
    if (subject->last.event.type != EVENT_POLL || subject->last.event.state.flags & STATE_STARTING)
        subject->last.event.state = birth.event.state;
    subject->last.event.since_ns = event->since_ns;
    subject->last.event.nr = NO_CALL;
    subject->is_asleep = false;
    process = add_process(self, subject, STANDING_ACTIVE);
    process->first_xact_id = process->first_writes.xact_id = first_id;
    put_first(self, process);
    identified.event = birth.event;
    identified.event.type = EVENT_IDENTITY;
    identified.event.payload_bytes = sizeof identified.identity;
    identified.identity = subject->identity;
    self->handler(self->context, &identified.event);
    self->handler(self->context, &birth.event);
    return first_id;
}

static int poll_add_server(struct engine *engine, const struct server *server, GError **error)
{
    struct poll_engine *self = (void *)engine;

    if (self->tracer && self->tracer->ops->add_server(self->tracer, server, error) < 0)
        return -1;
    engine->counts_aborts = self->tracer && self->tracer->counts_aborts;
    self->servers[self->server_count] =
        (struct polled_server){self, server, .slots = slot_ledger_new(server)};
    return self->server_count++;
}

/* Its first event is delivered by the next poll, as a subject that has not been read has moved. */
static bool poll_watch(struct engine *engine, int index, pid_t pid, GError **error G_GNUC_UNUSED)
{
    struct poll_engine *self = (void *)engine;
    struct polled_server *server = &self->servers[index];
    struct process *process = find_process(self, pid);
    struct subject subject;

    if ((process && process->standing != STANDING_UNWATCHED) ||
        process_run_ns(pid) == PROCESS_IS_GONE)
        return false;
    if (server->newcomers)
        newcomers_drop(server->newcomers, pid);
    subject_init(&subject, pid, index, &server->server->layout);
    process = add_process(self, &subject, STANDING_ACTIVE);
    backend_read(pid, subject.layout->wal_usage, &process->wal, sizeof process->wal);
    if (server->slots)
        slot_ledger_claim(server->slots, pid, &process->first_xact_id);
    return true;
}

static bool poll_follow(struct engine *engine, int index, pid_t postmaster, GError **error)
{
    struct poll_engine *self = (void *)engine;
    struct polled_server *server = &self->servers[index];
    g_autoptr(GArray) children = NULL;

    if (!process_check(postmaster, NULL) ||
        (self->tracer && !self->tracer->ops->follow(self->tracer, index, postmaster, error)))
        return false;
    server->newcomers =
        newcomers_new(server->server, index, server->slots,
                      &(struct newcomers_listener){on_newcomer_poll, on_lasting, is_watched,
                                                   self->clients ? is_own_client : NULL, server},
                      self->tracer != NULL);
    children = server_list_children(server->server);
    for (guint i = 0; i < children->len; i++) {
        struct subject subject;

        subject_init(&subject, g_array_index(children, pid_t, i), index, &server->server->layout);
        if (!find_process(self, subject.watch.event.pid))
            read_unwatched_wal(self, add_process(self, &subject, STANDING_UNWATCHED), true);
    }
    return true;
}

static void poll_adopt_client(struct engine *engine, pid_t pid)
{
    struct poll_engine *self = (void *)engine;

    if (self->clients)
        g_array_append_val(self->clients, pid);
}

static void poll_forget(struct engine *engine, pid_t pid)
{
    struct poll_engine *self = (void *)engine;
    struct process *process = find_process(self, pid);

    if (self->tracer)
        self->tracer->ops->forget(self->tracer, pid);
    if (process)
        set_standing(self, process, STANDING_UNWATCHED);
}

static void deliver_brief_totals(struct poll_engine *self, int index)
{
    struct polled_server *server = &self->servers[index];
    struct poll_event totals = {
        .event = {.type = EVENT_BRIEF_TOTALS, .server = index, .exit.time_ns = clock_now_ns()}};

    if (!server->newcomers)
        return;
    newcomers_take_counts(server->newcomers, &totals.brief);
    if (server->slots)
        slot_ledger_take(server->slots, &totals.brief);
    self->handler(self->context, &totals.event);
}

/* One that runs without a message, as for a signal, is found when its turn comes between sweeps. */
static void poll_idle(struct poll_engine *self, size_t count, bool trusts_statuses)
{
    GQueue *idle = &self->queues[STANDING_IDLE];

    for (const GList *link = idle->head; trusts_statuses && link; link = link->next)
        status_copy_include(&server_of(self, link->data)->idle_statuses,
                            &((struct process *)link->data)->subject.status);
    for (int i = 0; i < self->server_count; i++) {
        struct status_copy *copy = &self->servers[i].idle_statuses;

        if (copy->entries >= LEAST_COPIED)
            status_copy_read(copy, self->servers[i].server,
                             (size_t)copy->entries * MOST_BYTES_EACH);
    }
    for (; count > 0 && idle->head; count--)
        poll_process(self, idle->head->data, false);
    for (int i = 0; i < self->server_count; i++)
        status_copy_clear(&self->servers[i].idle_statuses);
}

static void poll_everything(struct poll_engine *self, enum poll_depth depth)
{
    GQueue *unwatched = &self->queues[STANDING_UNWATCHED];
    size_t idle = self->queues[STANDING_IDLE].length;

    poll_queue(self, STANDING_ACTIVE, SIZE_MAX);
    poll_queue(self, STANDING_NEW, SIZE_MAX);
    poll_idle(self, idle, depth != POLL_ALL);
    for (guint left = unwatched->length; left > 0; left--)
        read_unwatched_wal(self, unwatched->head->data, false);
    for (int i = 0; i < self->server_count; i++) {
        update_slots(&self->servers[i]);
        deliver_brief_totals(self, i);
    }
}

static void start_crowd_poll(struct poll_engine *self, unsigned reads)
{
    const GQueue *active = &self->queues[STANDING_ACTIVE];
    unsigned members = 0;

    for (const GList *link = active->head; link && self->members_until_ns > self->polled_ns;
         link = link->next)
        members += ((const struct process *)link->data)->member.until_ns > self->polled_ns;
    for (unsigned i = 0; i < self->crowd.followed_count; i++)
        put_first(self, find_process(self, self->crowd.followed[i]));
    self->crowd = crowd_poll_new(self->polled_ns, self->pause_ns, members, active->length,
                                 self->is_sweeping ? active->length : reads);
}

static bool poll_poll(struct engine *engine, enum poll_depth depth, event_handler *handler,
                      void *context, GError **error G_GNUC_UNUSED)
{
    struct poll_engine *self = (void *)engine;
    unsigned reads = self->tracer && self->crowd.reading.weight_ns &&
                             cadence_is_fast(&self->cadence, clock_now_ns())
                         ? READS_OF_A_CROWD
                         : READS_PER_POLL;

    self->handler = handler;
    self->context = context;
    self->pause_ns = clock_now_ns() - self->polled_ns;
    self->polled_ns += self->pause_ns;
    for (int i = 0; i < self->server_count; i++) {
        struct polled_server *server = &self->servers[i];
        bool has_churn = server->newcomers && newcomers_find(server->newcomers);

        if (has_churn) {
            self->cadence.churn_ns = clock_now_ns();
            update_slots(server);
        }
        if (server->newcomers)
            newcomers_poll(server->newcomers, depth == POLL_ALL);
    }
    self->is_sweeping = depth != POLL_FINISHED;
    start_crowd_poll(self, reads);
    if (self->is_sweeping) {
        poll_everything(self, depth);
        return true;
    }
    poll_queue(self, STANDING_ACTIVE, (size_t)reads * CHECKS_PER_READ);
    poll_queue(self, STANDING_NEW, NEW_CHECKS_PER_POLL);
    poll_queue(self, STANDING_IDLE, IDLE_CHECKS_PER_POLL);
    return true;
}

static uint64_t poll_lost(struct engine *engine G_GNUC_UNUSED)
{
    return 0;
}

static void poll_free(struct engine *engine)
{
    struct poll_engine *self = (void *)engine;

    for (int i = 0; i < self->server_count; i++) {
        newcomers_free(self->servers[i].newcomers);
        slot_ledger_free(self->servers[i].slots);
    }
    g_hash_table_destroy(self->processes);
    g_array_unref(self->lent);
    g_clear_pointer(&self->clients, g_array_unref);
    g_free(self);
}

/* It cannot follow a command. */
static const struct engine_ops poll_ops = {
    .name = "poll",
    .is_cheap = true,
    .is_polled = true,
    .add_server = poll_add_server,
    .watch = poll_watch,
    .follow = poll_follow,
    .adopt_client = poll_adopt_client,
    .forget = poll_forget,
    .poll = poll_poll,
    .lost = poll_lost,
    .free = poll_free,
};

struct engine *poll_engine_new(bool own_clients_only, struct engine *tracer)
{
    struct poll_engine *self = g_new0(struct poll_engine, 1);

    self->engine = (struct engine){.ops = &poll_ops,
                                   .measures_queue = access("/proc/self/schedstat", R_OK) == 0};
    self->tracer = tracer;
    self->cadence = cadence_new(clock_now_ns(), (unsigned)sysconf(_SC_NPROCESSORS_ONLN));
    self->lent = g_array_new(false, false, sizeof(pid_t));
    self->processes = g_hash_table_new_full(NULL, NULL, NULL, free_process);
    if (own_clients_only) {
        self->clients = g_array_new(false, false, sizeof(pid_t));
        poll_adopt_client(&self->engine, getpid());
    }
    return &self->engine;
}

bool poll_engine_is_dormant(const struct engine *engine)
{
    const struct poll_engine *self = (const void *)engine;

    return cadence_is_dormant(&self->cadence, clock_now_ns());
}

uint64_t poll_engine_pause_ns(const struct engine *engine)
{
    const struct poll_engine *self = (const void *)engine;
    uint64_t mean_ns = cadence_mean_pause_ns(&self->cadence, clock_now_ns(),
                                             self->queues[STANDING_ACTIVE].length <= READS_PER_POLL,
                                             self->tracer != NULL);

    return (uint64_t)((double)mean_ns * g_random_double_range(0.5, 1.5));
}

void poll_engine_probe(struct engine *engine, pid_t pid, event_handler *handler, void *context)
{
    struct poll_engine *self = (void *)engine;
    struct process *process = find_process(self, pid);

    self->handler = handler;
    self->context = context;
    if (process && process->standing != STANDING_UNWATCHED)
        poll_process(self, process, true);
}

bool poll_engine_prepare_window(struct engine *engine, uint64_t fleeting_ns)
{
    struct poll_engine *self = (void *)engine;
    GArray *pids = self->lent;

    for (guint i = 0; i < pids->len; i++)
        if (!find_process(self, g_array_index(pids, pid_t, i)))
            self->tracer->ops->forget(self->tracer, g_array_index(pids, pid_t, i));
    g_array_set_size(pids, 0);
    for (int server = 0; server < self->server_count; server++) {
        guint first = pids->len;

        if (!self->servers[server].newcomers)
            continue;
        newcomers_set_fleeting(self->servers[server].newcomers, fleeting_ns);
        newcomers_list(self->servers[server].newcomers, pids);
        for (guint i = first; i < pids->len; i++)
            self->tracer->ops->watch(self->tracer, server, g_array_index(pids, pid_t, i), NULL);
    }
    return self->cadence.churn_ns + NS_PER_S > clock_now_ns();
}
