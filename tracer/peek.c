#include "tracer/peek.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

#include "attach/backend.h"
#include "attach/process.h"
#include "base/clock.h"
#include "base/proc_path.h"
#include "tracer/backend_state.h"
#include "tracer/calls.h"
#include "tracer/client_io.h"
#include "tracer/work_state.h"

/* Each load is a system call here, so a walk takes far longer than in the kernel. */
#define USER_WALK_FACTOR 10

static int open_proc(pid_t pid, const char *name)
{
    g_autofree char *path = proc_path(pid, "%s", name);

    return open(path, O_RDONLY | O_CLOEXEC);
}

static bool read_text(int fd, char *text, size_t bytes)
{
    ssize_t length = pread(fd, text, bytes - 1, 0);

    text[MAX(length, 0)] = '\0';
    return length > 0;
}

static bool read_proc(pid_t pid, const char *name, char *text, size_t bytes)
{
    int fd = open_proc(pid, name);
    bool ok = fd >= 0 && read_text(fd, text, bytes);

    if (fd >= 0)
        close(fd);
    return ok;
}

int peek_open_schedule(pid_t pid)
{
    return open_proc(pid, "schedstat");
}

bool peek_schedule(int fd, struct schedule *schedule)
{
    char text[96], *rest;

    if (!read_text(fd, text, sizeof text))
        return false;
    schedule->run_ns = strtoull(text, &rest, 10);
    schedule->queue_ns = strtoull(rest, &rest, 10);
    schedule->slices = strtoull(rest, NULL, 10);
    return true;
}

void peek_page_faults(struct event *event)
{
    struct process_stat process;

    if (process_read_stat(event->pid, &process))
        event->page_faults = process.page_faults;
}

struct watch peek_new_watch(pid_t pid, int server, enum watch_role role)
{
    uint64_t now = clock_now_ns();

    return (struct watch){
        .role = role,
        .place = PLACE_UNSEEN,
        .work.needs_baseline = true,
        .event = {.type = EVENT_PROGRESS,
                  .pid = pid,
                  .server = server,
                  .since_ns = now,
                  .nr = NO_CALL,
                  .enter.time_ns = now,
                  .exit.time_ns = now,
                  .state.client_fd = -1},
    };
}

/* Queues loads of scattered variables for one process_vm_readv. */
struct state_reader {
    pid_t pid;
    unsigned count;
    size_t bytes;
    struct iovec local[32], remote[32];
};

/* The arrays are left uninitialised, since this runs at every stop. */
static void reader_init(struct state_reader *reader, pid_t pid)
{
    reader->pid = pid;
    reader->count = reader->bytes = 0;
}

static __always_inline bool reader_load(struct state_reader *reader, __u64 address, void *out,
                                        __u32 bytes)
{
    if (address) {
        reader->local[reader->count] = (struct iovec){out, bytes};
        reader->remote[reader->count++] = (struct iovec){(void *)(uintptr_t)address, bytes};
        reader->bytes += bytes;
    }
    return true;
}

static __always_inline bool reader_flush(struct state_reader *reader)
{
    bool is_complete = !reader->count ||
                       process_vm_readv(reader->pid, reader->local, reader->count, reader->remote,
                                        reader->count, 0) == (ssize_t)reader->bytes;

    while (reader->count) /* these point into the caller's frame */
        reader->local[--reader->count].iov_base = NULL;
    reader->bytes = 0;
    return is_complete;
}

static struct state_needs all_needs(const struct watch *watch)
{
    return (struct state_needs){.wait = true,
                                .work = true,
                                .statement = true,
                                .buffer = true,
                                .error = true,
                                .commit_delay = call_kind_of(watch->event.nr) == CALL_SLEEP};
}

static struct state_needs needs_at_entry(const struct watch *watch,
                                         const struct client_input *input)
{
    struct state_needs needs = all_needs(watch);
    enum call_kind kind = call_kind_of(watch->event.nr);
    bool with_client = is_client_io(&watch->event, kind);
    bool has_input = input->is_new || watch->event.state.unread_bytes;

    if (watch->identified) {
        needs.wait = !with_client;
        needs.error = call_kind_of(watch->event.nr) == CALL_SEND;
        needs.work = input->is_new || !was_idle(watch);
        needs.statement = !input->is_one_query;
        needs.buffer = has_input && !(with_client && kind == CALL_RECEIVE);
    }
    return needs;
}

static void emit_identity(struct watch *watch, const struct pg_layout *layout,
                          event_handler *handler, void *context)
{
    struct {
        struct event event;
        struct pg_identity identity;
    } out = {.event = watch->event};

    if (!backend_identify(layout, watch->event.pid, &out.identity))
        return;
    out.event.type = EVENT_IDENTITY;
    out.event.payload_bytes = sizeof out.identity;
    watch->identified = true;
    handler(context, &out.event);
}

static void emit_statement(const struct watch *watch, __u64 text, event_handler *handler,
                           void *context)
{
    struct event_buffer out;

    if (!text)
        return;
    out.event = watch->event;
    out.event.type = EVENT_STATEMENT;
    out.event.payload_bytes =
        backend_read_string(watch->event.pid, text, out.payload, EVENT_MAX_TEXT_BYTES);
    handler(context, &out.event);
}

static void update_state(struct watch *watch, const struct pg_layout *layout,
                         struct state_needs needs, event_handler *handler, void *context)
{
    struct state_reader reader;
    __u64 statement_start;

    if (watch->event.server == NO_SERVER)
        return;
    reader_init(&reader, watch->event.pid);
    statement_start = read_backend_state(&reader, watch, layout, &needs);
    if (watch->event.state.flags & (STATE_STARTING | STATE_UNREADABLE))
        return;
    /* A process that was attached while running has been identified by the caller. */
    if (!watch->event.process_flags)
        watch->identified = true;
    if (!watch->identified)
        emit_identity(watch, layout, handler, context);
    emit_statement(watch, locate_new_activity_text(&reader, watch, layout, statement_start),
                   handler, context);
}

bool peek_tuples(struct watch *watch, const struct pg_layout *layout, uint64_t clock_ns,
                 struct event_buffer *out)
{
    struct relation_counts *relations = (void *)out->payload;
    struct table_walk *walk = &watch->work.walk;
    struct state_reader reader;

    G_STATIC_ASSERT(EVENT_MAX_RELATIONS * sizeof *relations <= sizeof out->payload);
    if (!layout->work.pending_tables || !walk_is_affordable(&watch->work.budget, clock_ns))
        return false;
    reader_init(&reader, watch->event.pid);
    walk_start(&reader, walk, &layout->work);
    while (walk->entries < WALK_MOST_ENTRIES &&
           walk_step(&reader, walk, &layout->work, &relations[walk->relations]))
        continue;
    walk_charge(&watch->work.budget, walk, USER_WALK_FACTOR);
    out->event = watch->event;
    out->event.type = EVENT_TUPLES;
    out->event.payload_bytes = walk->relations * sizeof *relations;
    return walk->is_whole;
}

static void update_work(struct watch *watch, const struct pg_layout *layout, uint64_t now_ns)
{
    struct state_reader reader;

    reader_init(&reader, watch->event.pid);
    read_work_counters(&reader, watch, layout, now_ns);
}

static void emit_tuples(struct watch *watch, const struct pg_layout *layout, event_handler *handler,
                        void *context)
{
    struct event_buffer out;

    if (peek_tuples(watch, layout, clock_now_ns(), &out))
        handler(context, &out.event);
}

void peek_state(struct watch *watch, const struct pg_layout *layout, event_handler *handler,
                void *context)
{
    const struct backend_state *state = &watch->event.state;
    bool is_in_query;

    update_state(watch, layout, all_needs(watch), handler, context);
    is_in_query = (state->flags & (STATE_IN_QUERY | STATE_UNREADABLE)) == STATE_IN_QUERY;
    if (is_in_query || work_is_due(watch, CALL_OTHER))
        update_work(watch, layout, clock_now_ns());
    if (is_in_query && state->client_fd >= 0)
        emit_tuples(watch, layout, handler, context);
}

void peek_state_at_entry(struct watch *watch, const struct pg_layout *layout,
                         const struct client_input *input, event_handler *handler, void *context)
{
    enum call_kind kind = call_kind_of(watch->event.nr);

    update_state(watch, layout, needs_at_entry(watch, input), handler, context);
    watch->work.needs_baseline |= watch->event.nr == SYS_rt_sigreturn;
    if (work_is_due(watch, kind))
        update_work(watch, layout, watch->event.enter.time_ns);
    if (walk_is_due(watch, layout, kind))
        emit_tuples(watch, layout, handler, context);
}

size_t peek_reply_tail(struct watch *watch, const struct pg_layout *layout, char *tail)
{
    struct state_reader reader;
    __u64 address;

    reader_init(&reader, watch->event.pid);
    address = locate_reply_tail(&reader, watch, layout);
    return address && backend_read(watch->event.pid, address, tail, REPLY_TAIL_BYTES)
               ? REPLY_TAIL_BYTES
               : 0;
}

static void locate_activity(pid_t pid, const struct pg_layout *layout, struct activity *activity)
{
    if (activity->text_address || !layout->status_activity_offset)
        return;
    if ((activity->entry = backend_read_pointer(pid, layout->status_entry)))
        activity->text_address =
            backend_read_pointer(pid, activity->entry + layout->status_activity_offset);
}

/*
 * A PgBackendStatus starts with a count of its changes, which is odd during one. The start of its
 * state follows that of its statement.
 */
bool peek_running_state(struct watch *watch, const struct pg_layout *layout,
                        struct activity *activity)
{
    struct state_needs needs = {.wait = true, .work = true, .buffer = true, .commit_delay = true};
    struct {
        int64_t activity, state;
    } start = {0};
    uint32_t changes = 1, changes_after = 0;
    struct work_variables work = {0};
    struct state_reader reader;

    reader_init(&reader, watch->event.pid);
    if (watch->identified)
        locate_activity(watch->event.pid, layout, activity);
    if (watch->identified && watch->event.state.client_fd >= 0)
        load_work_counters(&reader, watch, layout, &work);
    if (activity->text_address) {
        LOAD(&reader, activity->entry, changes);
        LOAD(&reader, activity->entry + PG_ACTIVITY_START_OFFSET, start);
        LOAD(&reader, layout->active_time, activity->active_us);
        if (layout->status_state_offset)
            LOAD(&reader, activity->entry + layout->status_state_offset, activity->state);
        reader_load(&reader, activity->text_address, activity->text, sizeof activity->text - 1);
    }
    read_backend_state(&reader, watch, layout, &needs);
    if (!(watch->event.state.flags & STATE_UNREADABLE))
        decode_work_counters(watch, &work, clock_now_ns());
    activity->buffers_written = work.buffers[3];
    activity->changes = changes;
    activity->start = start.activity;
    activity->state_start = start.state;
    /* After the state, so that it is never that of an earlier transaction. */
    reader_init(&reader, watch->event.pid);
    LOAD(&reader, layout->xact_start, activity->xact_start);
    LOAD(&reader, activity->entry, changes_after);
    return reader_flush(&reader) && changes % 2 == 0 && changes == changes_after;
}

void peek_count_abort(struct watch *watch, const struct pg_layout *layout)
{
    struct state_reader reader;

    reader_init(&reader, watch->event.pid);
    count_abort(&reader, watch, layout);
}

void peek_blocked_call(struct watch *watch)
{
    struct event *event = &watch->event;
    char text[256], *rest;

    /* The file holds "running", "-1 SP PC" outside a call, or the number and the arguments. */
    event->nr = NO_CALL;
    if (!read_proc(event->pid, "syscall", text, sizeof text)) {
        /*
         * Another user can read only wchan, which shows that it sleeps. The wait event gives the
         * cause.
         */
        if (read_proc(event->pid, "wchan", text, sizeof text) && text[0] != '0')
            event->nr = SYS_restart_syscall;
        return;
    }
    if (!g_ascii_isdigit(text[0]))
        return;
    event->nr = (int)strtol(text, &rest, 10);
    for (size_t i = 0; i < G_N_ELEMENTS(event->args); i++)
        event->args[i] = strtoull(rest, &rest, 16);
}

struct event peek_progress(const struct watch *watch, const struct clocks *now)
{
    struct event event = watch->event;

    event.type = EVENT_PROGRESS;
    event.exit = *now;
    event.result = 0;
    event.blocked_ns = 0;
    event.payload_bytes = 0;
    if (watch->place == PLACE_RUNNING)
        event.nr = NO_CALL;
    if (event.nr == NO_CALL)
        event.enter = *now;
    return event;
}
