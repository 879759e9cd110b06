#include "profile/process_ledger.h"

#include <string.h>
#include <sys/syscall.h>

#include "base/clock.h"
#include "base/counter.h"
#include "profile/classify.h"
#include "profile/transactions.h"
#include "tracer/calls.h"
#include "tracer/folded_calls.h"
#include "tracer/poll_event.h"

/* What PostgreSQL's processes exit with when the postmaster sends them SIGQUIT. */
#define CRASH_EXIT_STATUS 2

enum stage {
    STAGE_UNSEEN,
    STAGE_STARTING,
    STAGE_SERVING,
    STAGE_EXITING,
};

/* The current wait for the client, or the last one if nothing has happened since. */
struct client_wait {
    const char *name;
    uint64_t start_ns; /* zero for none */
    uint64_t idle_ns;  /* charged in this period */
    bool is_first;
};

struct process_ledger {
    struct process_facts facts;
    const struct call_choice *calls;
    enum stage stage;
    uint32_t sequence; /* that the next event should have */
    struct clocks cursor;
    /* Of the call in progress, as far as it is charged. */
    uint64_t call_start_ns, call_blocked_ns, call_posted_ns;
    uint32_t page_faults, context_switches;
    bool has_unflushed_wal; /* in a window */
    struct client_wait client_wait;
    struct descriptors descriptors;
    struct account account;
    struct transactions transactions; /* backends only */
    GHashTable *waits;                /* by id */
    const struct wait *latest_wait;
    uint32_t latest_wait_id;
};

static bool is_serving(const struct process_ledger *process)
{
    return process->account.backend && process->stage == STAGE_SERVING;
}

static bool in_window(const struct process_ledger *process)
{
    return process->account.aggregates->is_window;
}

static void stop_serving(struct process_ledger *process)
{
    account_set_serving(&process->account, false);
    process->stage = STAGE_EXITING;
}

void process_ledger_free(struct process_ledger *process)
{
    if (process->account.backend)
        transactions_clear(&process->transactions);
    account_clear(&process->account);
    descriptors_clear(&process->descriptors);
    g_hash_table_destroy(process->waits);
    g_free(process);
}

static struct identity *identity_of(const struct pg_identity *identity)
{
    return identity_new(identity->database, identity->user, identity->application);
}

struct process_ledger *process_ledger_new(struct aggregates *aggregates, pid_t pid,
                                          const struct process_facts *facts,
                                          const struct call_choice *calls)
{
    struct process_ledger *process = g_new0(struct process_ledger, 1);

    process->facts = *facts;
    process->calls = calls;
    process->waits = g_hash_table_new(NULL, NULL);
    descriptors_init(&process->descriptors, aggregates->files);
    account_init(&process->account, aggregates, pid,
                 facts->helper_type ? NULL : identity_of(facts->identity), facts->helper_type);
    if (process->account.backend)
        transactions_init(&process->transactions, &process->account, &process->facts);
    process->facts.identity = NULL;
    return process;
}

static const struct wait *find_wait(struct process_ledger *process, uint32_t id)
{
    enum {
        MOST_WAITS = 1024
    }; /* a real server has a few hundred */
    const struct wait *wait;

    if (!id || process->facts.is_foreign)
        return NULL;
    if (id == process->latest_wait_id)
        return process->latest_wait;
    wait = g_hash_table_lookup(process->waits, GUINT_TO_POINTER(id));
    if (!wait && g_hash_table_size(process->waits) < MOST_WAITS) {
        wait = classify_interned_wait(process->facts.wait_name(process->facts.server, id));
        g_hash_table_insert(process->waits, GUINT_TO_POINTER(id), (void *)wait);
    }
    process->latest_wait_id = id;
    return process->latest_wait = wait;
}

static uint64_t catch_up(__u64 *cursor, uint64_t to, uint64_t most)
{
    uint64_t step = MIN(to > *cursor ? to - *cursor : 0, most);

    *cursor += step;
    return step;
}

/*
 * Takes the time from the cursor to `to`. The kernel reports queue time only once it is over, so
 * some may belong to time that is already charged. That part comes out of the spans that follow.
 */
static struct span advance(struct process_ledger *process, const struct clocks *to, enum row row)
{
    struct clocks *cursor = &process->cursor;
    struct span span = {.start_ns = cursor->time_ns, .row = row};
    uint64_t ns = catch_up(&cursor->time_ns, to->time_ns, UINT64_MAX);

    span.end_ns = cursor->time_ns;
    span.tracer_ns = catch_up(&cursor->tracer_ns, to->tracer_ns, ns);
    span.queue_ns = catch_up(&cursor->queue_ns, to->queue_ns, ns - span.tracer_ns);
    return span;
}

static size_t reply_bytes(const struct event *event)
{
    return event->nr == SYS_sendto && (int)event->args[0] == event->state.client_fd ? event->args[2]
                                                                                    : 0;
}

/* A transaction that only computes makes no call until it has ended, and sends its reply. */
static bool ended_in_window(const struct process_ledger *process, const struct event *first)
{
    return in_window(process) && process->facts.xact_start_ns && reply_bytes(first) &&
           !first->state.flags && first->enter.time_ns > first->since_ns;
}

static void start_serving(struct process_ledger *process, const struct event *event)
{
    struct backend_state state = event->state;

    process->stage = STAGE_SERVING;
    if (!process->account.backend)
        return;
    account_set_serving(&process->account, true);
    if (ended_in_window(process, event))
        state.flags = STATE_IN_TRANSACTION | STATE_IN_QUERY;
    transactions_join(&process->transactions, &state, process->cursor.time_ns);
    if (in_window(process))
        transactions_join_window(&process->transactions, process->facts.xact_start_ns);
}

static void apply_first_event(struct process_ledger *process, const struct event *event)
{
    bool is_foreign = process->facts.is_foreign;
    bool born = event->process_flags & PROCESS_BORN && !(is_foreign && event->sequence);

    process->cursor = born ? (struct clocks){0} : event->enter;
    if (born || !is_foreign) {
        process->cursor.time_ns = event->since_ns;
        process->cursor.tracer_ns = 0;
    } else {
        process->sequence = event->sequence;
    }
    if (!born) {
        process->page_faults = event->page_faults;
        process->context_switches = event->context_switches;
    }
    if (process->account.backend)
        process->account.backend->start_ns = process->cursor.time_ns;
    if (!is_foreign && !process->calls->is_filter &&
        (born || (process->account.backend && event->state.flags & STATE_STARTING)))
        process->stage = STAGE_STARTING;
    else
        start_serving(process, event);
}

static void end_client_wait(struct process_ledger *process, bool part_of_connecting)
{
    struct client_wait *wait = &process->client_wait;

    if (part_of_connecting && wait->start_ns &&
        process->cursor.time_ns - wait->start_ns < LONGEST_CONNECT_WAIT_NS)
        account_reclassify_as_connect(&process->account, wait->name, wait->idle_ns);
    *wait = (struct client_wait){0};
}

static bool reads_client(const struct event *event, const struct wait *wait)
{
    return event->nr != NO_CALL &&
           ((wait && wait->for_client) || (call_kind_of(event->nr) == CALL_RECEIVE &&
                                           (int)event->args[0] == event->state.client_fd));
}

/* Charges the time up to a call's entry, and applies the state read there. Idempotent. */
static void enter(struct process_ledger *process, const struct event *event,
                  const struct wait *wait, bool after_loss)
{
    const struct backend_state *state = &event->state;
    bool connecting = process->stage != STAGE_SERVING || state->flags & STATE_EXITING;
    struct span gap = advance(process, &event->enter, connecting ? ROW_CONNECT : ROW_CPU);

    if (after_loss) {
        gap.row = ROW_OTHER;
        gap.is_lost = true;
        gap.detail = LOST_EVENTS_WAIT;
    } else if (process->calls->is_filter) {
        gap.row = ROW_OTHER;
        gap.detail = NOT_TRACED_WAIT;
    }
    if (state->flags & STATE_EXITING && process->stage != STAGE_EXITING) {
        end_client_wait(process, true);
        if (!process->account.in_transaction) /* an open transaction is aborted first */
            stop_serving(process);
    }
    if (is_serving(process))
        transactions_gap(&process->transactions, &gap, state, reply_bytes(event));
    else
        account_charge(&process->account, &gap);

    if (process->stage == STAGE_STARTING && !(state->flags & STATE_STARTING) &&
        (!process->account.backend || state->client_fd < 0 || reads_client(event, wait))) {
        start_serving(process, event);
        process->client_wait.is_first = true;
    }
    if (!is_serving(process))
        return;
    if (process->account.in_transaction || process->transactions.ended)
        end_client_wait(process, process->client_wait.is_first);
    if (call_kind_of(event->nr) == CALL_SEND && (int)event->args[0] == state->client_fd)
        statement_tracker_send(process->transactions.tracker, state);
    if (reads_client(event, wait))
        transactions_turn_to_client(&process->transactions, wait && wait->for_client);
}

static bool is_idle_helper(const struct process_ledger *process, const struct call_facts *call)
{
    return process->facts.helper_type && !process->facts.is_foreign &&
           classify_helper_is_idle(call);
}

static enum row row_of_call(const struct process_ledger *process, const struct call_facts *call)
{
    if (is_idle_helper(process, call))
        return ROW_IDLE;
    if (process->stage != STAGE_SERVING || call->event->state.flags & STATE_EXITING)
        return ROW_CONNECT;
    return classify_call(call);
}

/* Completes the facts of a call whose event and wait are known, and returns its row. */
static enum row examine_call(struct process_ledger *process, struct call_facts *call)
{
    call->descriptor = descriptors_of_call(&process->descriptors, call->event);
    call->making_segment = process->descriptors.making_segment;
    call->in_transaction = process->account.in_transaction;
    /* The logger and some others never leave the server's start-up mode. */
    if (process->stage == STAGE_STARTING && is_idle_helper(process, call))
        start_serving(process, call->event);
    return row_of_call(process, call);
}

static void note_queueing(struct queueing *queueing, const struct event *call,
                          const struct span *span)
{
    bool is_idle = span->row == ROW_IDLE || span->row == ROW_CLIENT || span->row == ROW_NETWORK;

    queueing->idle_ns += is_idle ? span->queue_ns : 0;
    if (span->blocked_ns)
        wakes_add(is_idle ? &queueing->idle_wakes : &queueing->active_wakes,
                  call->enter.time_ns > call->since_ns, span->queue_ns);
}

/* Charges a call, or as much of it as has passed. */
static void charge_call(struct process_ledger *process, const struct call_facts *call, enum row row)
{
    const struct event *event = call->event;
    struct span span = advance(process, &event->exit, row);

    if (process->call_start_ns != event->enter.time_ns) {
        process->call_start_ns = event->enter.time_ns;
        process->call_blocked_ns = process->call_posted_ns = 0;
    }
    /* A call that is reported while in progress has lasted long, so the process is blocked. */
    if (event->type == EVENT_PROGRESS)
        span.blocked_ns = span.end_ns - span.start_ns;
    else if (event->blocked_ns > process->call_blocked_ns)
        span.blocked_ns = event->blocked_ns - process->call_blocked_ns;
    process->call_blocked_ns += span.blocked_ns;
    if (call->wait)
        span.detail = call->wait->name;
    else if (row == ROW_OTHER)
        span.detail = call_name(event->nr);
    account_charge(&process->account, &span);
    if (in_window(process) && process->account.backend && event->type == EVENT_CALL)
        note_queueing(&process->account.aggregates->period->queueing, event, &span);
    if (row == ROW_IDLE && call->wait && call->wait->for_client) {
        struct client_wait *wait = &process->client_wait;

        wait->name = call->wait->name;
        wait->start_ns = wait->start_ns ? wait->start_ns : span.start_ns;
        wait->idle_ns += span.end_ns - span.start_ns - span.queue_ns - span.tracer_ns;
    }
}

static void track_client_io(struct process_ledger *process, const struct event *event)
{
    enum call_kind kind = call_kind_of(event->nr);

    if ((int)event->args[0] != event->state.client_fd || event->result <= 0)
        return;
    if (kind == CALL_SEND)
        transactions_send(&process->transactions, event);
    else if (kind == CALL_RECEIVE)
        transactions_receive(&process->transactions, event);
}

/* Fills it in place, since copying a struct that has just been built stalls the CPU. */
static inline void describe_call(const struct process_ledger *process,
                                 const struct call_facts *facts, enum row row,
                                 struct finished_call *call)
{
    enum {
        MAX_ERRNO = 4095
    };
    const struct event *event = facts->event;
    const struct file *file = facts->descriptor.file;
    uint64_t wall_ns = rise(event->enter.time_ns, event->exit.time_ns);

    call->step.start_ns = event->enter.time_ns;
    call->step.duration_ns = wall_ns - MIN(event->exit.tracer_ns - event->enter.tracer_ns, wall_ns);
    call->step.statement = NULL;
    call->step.call = call_name(event->nr);
    call->step.file = file ? file->name : NULL;
    call->step.wait = facts->wait ? facts->wait->name : NULL;
    call->step.row = row;
    call->file = file;
    call->bytes = call_moves_bytes(call_kind_of(event->nr)) ? MAX(event->result, 0) : 0;
    call->failed = event->result < 0 && event->result >= -MAX_ERRNO;
    call->posted_ns = process->call_start_ns == event->enter.time_ns ? process->call_posted_ns : 0;
    call->is_cut = in_window(process) && event->enter.time_ns == event->since_ns;
}

/* Whether neither a flush nor the server's count of buffers written accounts for this write. */
static bool is_other_write(struct process_ledger *process, const struct finished_call *call)
{
    bool had_unflushed_wal = process->has_unflushed_wal;

    if (call->step.row == ROW_WAL_WRITE) {
        process->has_unflushed_wal = true;
        return had_unflushed_wal;
    }
    if (call->file && call->file->file_class == FILE_RELATION)
        return !process->facts.counts_page_writes || file_is_temporary_relation(call->file);
    /* A new segment's writes are too rare for a window that has them to be typical. */
    return call->step.row != ROW_WAL_SYNC && call->step.row != ROW_WAL_INIT;
}

static inline void note_write(struct process_ledger *process, const struct finished_call *call,
                              int nr)
{
    if (call->step.row == ROW_DATA_WRITE && call->file && call->file->file_class == FILE_RELATION)
        transactions_write_page(&process->transactions);
    if (!in_window(process) || !process->account.backend)
        return;
    if (call_kind_of(nr) == CALL_WRITE)
        process->account.aggregates->period->other_writes += is_other_write(process, call);
    process->has_unflushed_wal &= call->step.row != ROW_WAL_SYNC;
}

/* A window makes up for its unfinished calls by doubling those that its start cuts. */
static void post_unfinished_call(struct process_ledger *process, const struct call_facts *facts,
                                 enum row row)
{
    struct finished_call call;

    if (in_window(process) || !call_choice_has(process->calls, facts->event->nr))
        return;
    describe_call(process, facts, row, &call);
    account_call_progress(&process->account, &call);
    process->call_posted_ns = MAX(call.posted_ns, call.step.duration_ns);
}

static void finish_call(struct process_ledger *process, const struct call_facts *facts,
                        enum row row)
{
    const struct event *event = facts->event;
    struct finished_call call;

    describe_call(process, facts, row, &call);
    /* The call that the window's end cuts is never seen, and its part is as long on average. */
    call.step.duration_ns <<= call.is_cut;
    if (call_choice_has(process->calls, event->nr)) {
        account_calls(&process->account, &(const struct finished_call *){&call}, 1);
        account_add_step(&process->account, &call.step);
    } else {
        account_count(&process->account, COUNT_FLUSHES, row == ROW_WAL_SYNC);
    }
    descriptors_follow(&process->descriptors, event, facts->descriptor);
    if (row == ROW_WAL_SYNC)
        aggregates_add_flush(process->account.aggregates, event->exit.time_ns,
                             call.is_cut ? 0 : MAX(call.step.duration_ns, 1));
    if (is_serving(process)) {
        if (row == ROW_WAL_SYNC || row == ROW_WAL_WAIT)
            transactions_await_flush(&process->transactions, event->enter.time_ns);
        note_write(process, &call, event->nr);
        if (event->nr == SYS_rt_sigreturn)
            transactions_signal(&process->transactions);
        if (!process->calls->is_filter)
            track_client_io(process, event);
    }
    process->sequence++;
    /* Queue and tracer time that did not fit is not carried into the next call. */
    process->cursor.queue_ns = MAX(process->cursor.queue_ns, event->exit.queue_ns);
    process->cursor.tracer_ns = MAX(process->cursor.tracer_ns, event->exit.tracer_ns);
}

struct unfolded_call {
    struct finished_call call;
    uint64_t uncharged_ns; /* a progress event may have charged its start */
    bool is_chosen, is_posted;
};

/* Lists the calls that no earlier event has reported, and returns how many. */
static unsigned unfold(struct process_ledger *process, const struct event *fold,
                       struct unfolded_call calls[static FOLD_SLOTS])
{
    struct unfolder unfolder;
    const struct event *event = &unfolder.call;
    struct call_facts facts = {.event = event, .knows_waits = process->facts.knows_waits};
    unsigned count = 0;

    for (unfolder_init(&unfolder, fold); count < FOLD_SLOTS && unfolder_next(&unfolder);) {
        struct unfolded_call *each = &calls[count];
        enum row row;

        if (event->sequence != process->sequence)
            continue;
        facts.wait = find_wait(process, event->state.wait_event);
        row = examine_call(process, &facts);
        describe_call(process, &facts, row, &each->call);
        each->uncharged_ns = event->exit.time_ns - CLAMP(process->cursor.time_ns,
                                                         event->enter.time_ns, event->exit.time_ns);
        each->is_chosen = call_choice_has(process->calls, event->nr);
        each->is_posted = false;
        note_write(process, &each->call, event->nr);
        if (each->is_chosen)
            account_add_step(&process->account, &each->call.step);
        descriptors_follow(&process->descriptors, event, facts.descriptor);
        process->sequence++;
        count++;
    }
    return count;
}

/* Charges and counts `first`, together with the later calls that have its name, row and wait. */
static void post_like_calls(struct process_ledger *process, struct unfolded_call *first,
                            const struct unfolded_call *end, struct clocks *clocks)
{
    const struct step *like = &first->call.step;
    const struct finished_call *calls[FOLD_SLOTS];
    unsigned count = 0;
    struct span span;

    for (struct unfolded_call *each = first; each < end; each++) {
        const struct step *step = &each->call.step;

        if (step->call == like->call && step->row == like->row && step->wait == like->wait) {
            calls[count++] = &each->call;
            clocks->time_ns += each->uncharged_ns;
            each->is_posted = true;
        }
    }
    span = advance(process, clocks, like->row);
    span.detail = !like->wait && like->row == ROW_OTHER ? like->call : like->wait;
    account_charge(&process->account, &span);
    if (first->is_chosen)
        account_calls(&process->account, calls, count);
}

/*
 * The state is the same throughout a fold, so its gaps are charged as one span, and then each kind
 * of call as another. Every row gets the time that it would have got call by call.
 */
static void finish_folded_calls(struct process_ledger *process, const struct event *fold)
{
    struct unfolded_call calls[FOLD_SLOTS];
    unsigned count = unfold(process, fold, calls);
    struct event gaps = *fold;

    if (!count)
        return;
    gaps.nr = NO_CALL;
    gaps.enter.time_ns =
        calls[count - 1].call.step.start_ns + calls[count - 1].call.step.duration_ns;
    for (unsigned i = 0; i < count; i++)
        gaps.enter.time_ns -= calls[i].uncharged_ns;
    enter(process, &gaps, NULL, false);
    for (unsigned i = 0; i < count; i++)
        if (!calls[i].is_posted)
            post_like_calls(process, &calls[i], calls + count, &gaps.enter);
    process->cursor.queue_ns = MAX(process->cursor.queue_ns, fold->exit.queue_ns);
}

static void count_increase(struct process_ledger *process, enum counter counter, uint32_t *last,
                           uint32_t now)
{
    if ((int32_t)(now - *last) > 0) {
        account_count(&process->account, counter, now - *last);
        *last = now;
    }
}

static bool apply_event(struct process_ledger *process, const struct event *event)
{
    struct call_facts call = {.event = event, .knows_waits = process->facts.knows_waits};
    int32_t ahead;
    bool lost;

    if (process->stage == STAGE_UNSEEN)
        apply_first_event(process, event);
    ahead = (int32_t)(event->sequence - process->sequence);
    if (ahead < 0 && ahead + (int32_t)event_calls(event) <= 0)
        return true;
    lost = ahead > 0;
    if (lost) {
        process->sequence = event->sequence;
        g_array_set_size(process->descriptors.by_fd, 0);
        if (process->account.backend)
            transactions_lose(&process->transactions);
    }
    call.wait = event->nr == NO_CALL ? NULL : find_wait(process, event->state.wait_event);
    enter(process, event, call.wait, lost);
    if (event->type == EVENT_FOLDED_CALLS) {
        finish_folded_calls(process, event);
    } else if (event->nr != NO_CALL) {
        enum row row = examine_call(process, &call);

        charge_call(process, &call, row);
        if (event->type == EVENT_CALL)
            finish_call(process, &call, row);
        else if (event->type == EVENT_PROGRESS)
            post_unfinished_call(process, &call, row);
    }
    count_increase(process, COUNT_PAGE_FAULTS, &process->page_faults, event->page_faults);
    count_increase(process, COUNT_CONTEXT_SWITCHES, &process->context_switches,
                   event->context_switches);
    if (process->account.backend)
        account_extend_watch(&process->account, process->cursor.time_ns);
    return !lost;
}

bool process_ledger_event(struct process_ledger *process, const struct event *event)
{
    if (event->type != EVENT_STATEMENT && event->type != EVENT_TUPLES)
        return apply_event(process, event);
    if (process->account.backend && event->type == EVENT_STATEMENT)
        transactions_set_activity(&process->transactions, event);
    else if (process->account.backend)
        tuple_tracker_set(&process->transactions.work.tuples, event);
    return true;
}

bool process_ledger_is_crash_exit(const struct process_ledger *process, const struct event *event)
{
    return event->type == EVENT_EXIT && process->facts.knows_waits && event->nr == SYS_exit_group &&
           (int)event->args[0] == CRASH_EXIT_STATUS;
}

struct account *process_ledger_account(struct process_ledger *process)
{
    return &process->account;
}

void process_ledger_set_file(struct process_ledger *process, int fd, const char *path, int flags)
{
    descriptors_set(&process->descriptors, fd, path, flags);
}

struct handover process_ledger_hand_over(const struct process_ledger *process)
{
    struct handover handover = {process->account.backend->id, process->transactions.seen};

    handover.state.flags = process->account.in_transaction ? STATE_IN_TRANSACTION : 0;
    return handover;
}

bool process_ledger_knows_file(struct process_ledger *process, const struct event *call)
{
    return descriptors_of_call(&process->descriptors, call).file != NULL;
}

void process_ledger_close_period(struct process_ledger *process)
{
    process->client_wait.idle_ns = 0;
    account_close_period(&process->account);
}

void process_ledger_mark(const struct process_ledger *process, GHashTable *in_use)
{
    account_mark(&process->account, in_use);
    descriptors_mark(&process->descriptors, in_use);
    if (process->account.backend)
        transactions_mark(&process->transactions, in_use);
}
