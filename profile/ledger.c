#include "profile/ledger.h"

#include <string.h>

#include "attach/server.h"
#include "profile/acceptance.h"
#include "profile/account.h"
#include "profile/apply_samples.h"
#include "profile/brief_backends.h"
#include "profile/crowds.h"
#include "profile/polled_process.h"
#include "profile/process_ledger.h"
#include "profile/statement_text.h"
#include "tracer/calls.h"

#define EVENTS_BETWEEN_CHECKS 64

struct ledger {
    struct aggregates *aggregates;
    GHashTable *processes; /* struct process_ledger, by PID */
    GHashTable *polled;    /* struct polled_process, by PID */
    GHashTable *suspended; /* struct handover, by PID */
    GHashTable *crowds;
    GPtrArray *brief; /* struct brief_backends, by server */
    const struct call_choice *calls;
    unsigned events;
    struct crash last_crash;
    GQueue crashes; /* that have not been taken */
};

struct ledger *ledger_new(struct aggregates *aggregates)
{
    static const struct call_choice every_call;
    struct ledger *ledger = g_new(struct ledger, 1);

    *ledger = (struct ledger){
        .aggregates = aggregates,
        .processes = g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)process_ledger_free),
        .polled = g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)polled_process_free),
        .suspended = g_hash_table_new_full(NULL, NULL, NULL, g_free),
        .crowds = crowds_new(),
        .brief = g_ptr_array_new_with_free_func((GDestroyNotify)brief_backends_free),
        .calls = &every_call,
    };
    return ledger;
}

void ledger_free(struct ledger *ledger)
{
    if (!ledger)
        return;
    g_hash_table_destroy(ledger->processes);
    g_hash_table_destroy(ledger->polled);
    g_hash_table_destroy(ledger->suspended);
    g_hash_table_destroy(ledger->crowds);
    g_ptr_array_unref(ledger->brief);
    g_queue_clear_full(&ledger->crashes, g_free);
    g_free(ledger);
}

void ledger_choose_calls(struct ledger *ledger, const struct call_choice *choice)
{
    ledger->calls = choice;
}

static struct process_ledger *find_process(const struct ledger *ledger, pid_t pid)
{
    return g_hash_table_lookup(ledger->processes, GINT_TO_POINTER(pid));
}

static struct polled_process *find_polled(const struct ledger *ledger, pid_t pid)
{
    return g_hash_table_lookup(ledger->polled, GINT_TO_POINTER(pid));
}

/* NULL for a process that was not added. */
static struct account *find_account(const struct ledger *ledger, pid_t pid)
{
    struct process_ledger *process = find_process(ledger, pid);
    struct polled_process *polled = process ? NULL : find_polled(ledger, pid);

    if (process)
        return process_ledger_account(process);
    return polled ? polled_process_account(polled) : NULL;
}

void ledger_add(struct ledger *ledger, pid_t pid, const struct process_facts *facts)
{
    const struct handover *traced = g_hash_table_lookup(ledger->suspended, GINT_TO_POINTER(pid));

    if (facts->is_polled)
        g_hash_table_insert(
            ledger->polled, GINT_TO_POINTER(pid),
            polled_process_new(ledger->aggregates, ledger->crowds, pid, facts, traced));
    else
        g_hash_table_insert(ledger->processes, GINT_TO_POINTER(pid),
                            process_ledger_new(ledger->aggregates, pid, facts, ledger->calls));
    g_hash_table_remove(ledger->suspended, GINT_TO_POINTER(pid));
}

void ledger_remove(struct ledger *ledger, pid_t pid)
{
    g_hash_table_remove(ledger->processes, GINT_TO_POINTER(pid));
    g_hash_table_remove(ledger->polled, GINT_TO_POINTER(pid));
}

void ledger_set_file(struct ledger *ledger, pid_t pid, int fd, const char *path, int flags)
{
    struct process_ledger *process = find_process(ledger, pid);
    struct polled_process *polled = find_polled(ledger, pid);

    if (process)
        process_ledger_set_file(process, fd, path, flags);
    if (polled)
        polled_process_set_file(polled, fd, path, flags);
}

bool ledger_knows_file(struct ledger *ledger, const struct event *call)
{
    struct process_ledger *process = find_process(ledger, call->pid);

    return process && process_ledger_knows_file(process, call);
}

/* One crash ends every process, so only one that started after it can witness the next. */
static void add_crash(struct ledger *ledger, const struct event *exit)
{
    struct crash *last = &ledger->last_crash;

    if (exit->since_ns <= last->time_ns)
        return;
    *last = (struct crash){exit->enter.time_ns, last->number + 1};
    g_queue_push_tail(&ledger->crashes, g_memdup2(last, sizeof *last));
}

static GHashTable *mark_in_use(const struct ledger *ledger)
{
    GHashTable *in_use = g_hash_table_new(NULL, NULL);
    GHashTableIter iter;
    void *process;

    g_hash_table_iter_init(&iter, ledger->processes);
    while (g_hash_table_iter_next(&iter, NULL, &process))
        process_ledger_mark(process, in_use);
    g_hash_table_iter_init(&iter, ledger->polled);
    while (g_hash_table_iter_next(&iter, NULL, &process))
        polled_process_mark(process, in_use);
    crowds_mark(ledger->crowds, in_use);
    return in_use;
}

static void bound_memory(struct ledger *ledger)
{
    aggregates_bound_period(ledger->aggregates);
    if (aggregates_need_sweep(ledger->aggregates)) {
        g_autoptr(GHashTable) in_use = mark_in_use(ledger);

        aggregates_sweep(ledger->aggregates, in_use);
    }
}

bool ledger_event(struct ledger *ledger, const struct event *event)
{
    struct process_ledger *process = find_process(ledger, event->pid);
    bool whole;

    if (!process || event->type == EVENT_IDENTITY)
        return true;
    whole = process_ledger_event(process, event);
    if (event->type == EVENT_EXIT) {
        if (process_ledger_is_crash_exit(process, event))
            add_crash(ledger, event);
        ledger_remove(ledger, event->pid);
    }
    if (++ledger->events % EVENTS_BETWEEN_CHECKS == 0)
        bound_memory(ledger);
    return whole;
}

void ledger_poll(struct ledger *ledger, const struct poll_event *poll)
{
    struct polled_process *process = find_polled(ledger, poll->event.pid);

    if (process)
        polled_process_event(process, poll);
    if (poll->event.type == EVENT_EXIT)
        ledger_remove(ledger, poll->event.pid);
    if (++ledger->events % EVENTS_BETWEEN_CHECKS == 0)
        bound_memory(ledger);
}

void ledger_sampled_latency(struct ledger *ledger, pid_t pid, uint64_t ns, uint64_t transactions)
{
    const struct account *account = find_account(ledger, pid);
    struct period *sampled = ledger->aggregates->provisional->sampled;

    if (account && account->backend)
        histogram_add(
            &period_rest(sampled, ENTRY_CLIENTS, account->backend->identity)->tally.latency, ns,
            transactions);
}

static struct brief_backends *brief_of(struct ledger *ledger, unsigned server)
{
    while (ledger->brief->len <= server)
        g_ptr_array_add(ledger->brief, brief_backends_new(ledger->aggregates));
    return ledger->brief->pdata[server];
}

void ledger_brief(struct ledger *ledger, const struct poll_event *poll,
                  const struct process_facts *facts)
{
    if (poll->brief.has_crashed)
        add_crash(ledger, &(struct event){.since_ns = UINT64_MAX, .enter = poll->event.exit});
    if (poll->event.type == EVENT_BRIEF_TOTALS)
        brief_backends_add_totals(brief_of(ledger, poll->event.server), poll);
    else
        brief_backends_add_poll(brief_of(ledger, poll->event.server), poll, facts);
    bound_memory(ledger);
}

bool ledger_has_brief(struct ledger *ledger, int server, const struct pg_identity *identity)
{
    return brief_backends_include(brief_of(ledger, server), identity);
}

bool ledger_take_crash(struct ledger *ledger, struct crash *crash)
{
    g_autofree struct crash *oldest = g_queue_pop_head(&ledger->crashes);

    if (oldest)
        *crash = *oldest;
    return oldest != NULL;
}

bool ledger_sample(struct ledger *ledger, const struct sample *sample)
{
    return ledger_sighting(ledger, sample->pid,
                           &(struct ledger_sighting){sample->time_ns, .sample = sample});
}

bool ledger_needs_file(const struct ledger *ledger, const struct sample *sample)
{
    enum call_kind kind = call_kind_of(sample->call.nr);

    return sample->call.is_known && call_takes_fd(kind) && kind != CALL_SEND &&
           kind != CALL_RECEIVE && !aggregates_leave_calls(ledger->aggregates) &&
           find_polled(ledger, sample->pid);
}

static struct stack *stack_of(struct ledger *ledger, const struct sample *sample,
                              const struct inspection *inspection)
{
    g_autofree const struct frame **frames = NULL;
    struct sample whole = *sample;

    if (inspection && inspection->frame_count) {
        whole.depth += inspection->frame_count;
        whole.frames = frames = g_new(const struct frame *, whole.depth);
        memcpy(frames, sample->frames, sample->depth * sizeof(void *));
        memcpy(frames + sample->depth, inspection->frames,
               inspection->frame_count * sizeof(void *));
    }
    return aggregates_stack(ledger->aggregates, &whole);
}

/* One that was named by its PID is a backend, with no client. */
static bool is_apply_worker(const struct account *account, const struct stack *stack)
{
    return account->backend ? !*account->backend->identity->database && is_apply_stack(stack)
                            : g_str_equal(account->helper_type, APPLY_WORKER);
}

bool ledger_sighting(struct ledger *ledger, pid_t pid, const struct ledger_sighting *sighting)
{
    struct account *account = find_account(ledger, pid);
    struct polled_process *polled = find_polled(ledger, pid);
    struct account_sample sample = {.time_ns = sighting->time_ns,
                                    .inspected = sighting->inspected,
                                    .is_polled = polled != NULL};

    if (!account)
        return false;
    if (sighting->sample)
        sample.stack = stack_of(ledger, sighting->sample, sighting->inspected.inspection);
    if (sample.stack && is_apply_worker(account, sample.stack))
        apply_samples_add(ledger->aggregates->period, sample.stack);
    if (account->backend && sighting->activity && *sighting->activity)
        sample.statement = statement_of_activity(
            ledger->aggregates, sighting->activity, strlen(sighting->activity),
            &(struct backend_state){.server_encoding = (__u8)sighting->encoding});
    if (sample.statement && sample.is_polled && sighting->is_executing)
        statement_seen_executing(sample.statement);
    if (polled && sighting->sample)
        polled_process_sample(polled, sighting->sample, sample.statement);
    account_add_sample(account, &sample);
    return true;
}

void ledger_lock_wait(struct ledger *ledger, const struct lock_wait *wait)
{
    const struct account *waiter = find_account(ledger, wait->waiter);
    struct account *holder = find_account(ledger, wait->holder);
    const struct backend *backend = waiter ? waiter->backend : NULL;

    if (backend && holder)
        account_add_lock_wait(holder, backend->identity, wait->time_ns, wait->weight_ns);
    else if (backend)
        post_lock_holder(ledger->aggregates, backend->identity, wait->holder_name, ROW_NONE,
                         wait->weight_ns);
}

bool ledger_watches(const struct ledger *ledger, pid_t pid)
{
    return find_account(ledger, pid) != NULL;
}

const GArray *ledger_open_steps(const struct ledger *ledger, pid_t pid, bool *is_traced)
{
    const struct account *account = find_account(ledger, pid);

    *is_traced = find_process(ledger, pid) != NULL;
    return account && account->in_transaction ? account->steps : NULL;
}

void ledger_set_identity(struct ledger *ledger, pid_t pid, const struct pg_identity *identity)
{
    struct account *account = find_account(ledger, pid);

    if (account && account->backend)
        account_set_identity(
            account, identity_new(identity->database, identity->user, identity->application));
}

static void hand_over(void *pid, void *process, void *suspended)
{
    struct handover handover;

    if (!process_ledger_account(process)->backend)
        return;
    handover = process_ledger_hand_over(process);
    g_hash_table_insert(suspended, pid, g_memdup2(&handover, sizeof handover));
}

void ledger_suspend(struct ledger *ledger)
{
    g_hash_table_foreach(ledger->processes, hand_over, ledger->suspended);
    ledger_finish(ledger);
    ledger->aggregates->closing = false;
}

void ledger_finish(struct ledger *ledger)
{
    ledger->aggregates->closing = true;
    g_hash_table_remove_all(ledger->processes);
    g_hash_table_remove_all(ledger->polled);
}

struct period *ledger_end_window(struct ledger *ledger, uint64_t start_ns, uint64_t end_ns)
{
    struct aggregates *aggregates = ledger->aggregates;
    uint64_t backends_seen = aggregates->backends_seen;
    struct period *period;

    ledger_finish(ledger);
    period = ledger_close_period(ledger, start_ns, end_ns);
    ledger_free(ledger);
    aggregates_start_over(aggregates);
    aggregates->closing = false;
    aggregates->backends_seen = backends_seen; /* so that merged windows share no backend's id */
    return period;
}

struct period *ledger_close_period(struct ledger *ledger, uint64_t start_ns, uint64_t end_ns)
{
    GHashTableIter iter;
    struct period *period;
    void *process;

    g_hash_table_iter_init(&iter, ledger->processes);
    while (g_hash_table_iter_next(&iter, NULL, &process))
        process_ledger_close_period(process);
    g_hash_table_iter_init(&iter, ledger->polled);
    while (g_hash_table_iter_next(&iter, NULL, &process))
        polled_process_close_period(process);
    crowds_close_period(ledger->crowds);
    period = aggregates_close_period(ledger->aggregates, start_ns, end_ns);
    /* Only now does no period use their names. */
    if (files_need_sweep(ledger->aggregates->files)) {
        g_autoptr(GHashTable) in_use = mark_in_use(ledger);

        files_sweep(ledger->aggregates->files, in_use);
    }
    return period;
}
