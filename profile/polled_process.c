#include "profile/polled_process.h"

#include <math.h>

#include "base/clock.h"
#include "base/counter.h"
#include "profile/crowds.h"
#include "profile/polled_transaction.h"
#include "profile/running_model.h"
#include "profile/work_tracker.h"

/* Time that could not be put down to a row, since no poll has ever found the process asleep. */
#define UNSEEN_SLEEP_WAIT "not seen by any poll"

/* Past this many backends, one that is idle for a whole period gets no entry of its own in it. */
#define MOST_LISTED_BACKENDS 200

/* Of a crowd's states, each backend is given so many, since it could have thousands. */
#define MOST_PARTS_OF_A_CROWD 16

struct polled_process {
    struct process_facts facts;
    struct account account;
    struct descriptors descriptors;
    struct polled_transaction transaction;
    struct work_tracker work;
    bool is_seen, was_traced;
    struct poll_event last; /* but for its pointers */
    struct sighting state;  /* at the last poll that was not torn */
    uint64_t unsettled_since_ns, unsettled_ns;
    uint64_t dormant_ns;         /* idle up to the last poll, and not yet charged */
    uint64_t first_wait_ns;      /* for its first query, charged to this period as idle */
    struct sighting client_wait; /* the latest */
    struct running_model running;
    struct sleep_model asleep, napping; /* the second, between two polls with short sleeps */
    GHashTable *crowds;
    uint64_t run_ns, queue_ns, nap_ns, crowd_ns; /* not yet charged; the last two are asleep */
};

struct polled_process *polled_process_new(struct aggregates *aggregates, GHashTable *crowds,
                                          pid_t pid, const struct process_facts *facts,
                                          const struct handover *traced)
{
    struct polled_process *process = g_new0(struct polled_process, 1);
    const struct pg_identity *names = facts->identity;

    process->facts = *facts;
    process->facts.identity = NULL;
    process->crowds = crowds;
    process->state = (struct sighting){.row = ROW_OTHER, .detail = UNSEEN_SLEEP_WAIT};
    descriptors_init(&process->descriptors, aggregates->files);
    account_init(
        &process->account, aggregates, pid,
        facts->helper_type ? NULL : identity_new(names->database, names->user, names->application),
        facts->helper_type);
    if ((process->was_traced = traced && process->account.backend)) {
        process->account.backend->id = traced->id;
        process->last.event.state = traced->state;
    }
    work_tracker_init(&process->work, &process->account, &process->facts);
    account_set_serving(&process->account, true);
    return process;
}

static void charge(struct polled_process *process, struct statement *statement, struct span span)
{
    struct account *account = &process->account;
    bool is_between_statements = span.row == ROW_CLIENT && span.detail;

    if (account->backend && !statement)
        statement = account->aggregates->unknown_statement;
    account->running = is_between_statements ? NULL : statement;
    account->answered = statement;
    account->running_since_ns = span.end_ns;
    account_charge(account, &span);
    account->running = account->answered = NULL;
}

/* The estimated spans follow one another, in no particular order. */
static void charge_next(void *context, struct statement *statement, uint64_t ns, struct span span)
{
    struct polled_process *process = context;

    span.start_ns = process->unsettled_since_ns;
    span.end_ns = process->unsettled_since_ns += ns;
    if (ns)
        charge(process, statement, span);
}

/* Sets it aside for the windows to divide. */
static void defer_sleep(void *process, const struct sighting *sighting, uint64_t ns)
{
    struct account *account = &((struct polled_process *)process)->account;
    struct period *deferred = account->aggregates->provisional->short_sleeps;
    struct identity *identity = account->backend->identity;
    struct statement *statement = sighting->statement ?: account->aggregates->unknown_statement;
    const struct entry_subject subjects[] = {
        {ENTRY_CLIENTS, 0, identity, .pid = 0},
        {ENTRY_BACKEND, account->backend->id, identity, .pid = account->pid},
        {ENTRY_STATEMENT, statement->id, identity, .statement = statement}};
    bool has_statement = sighting->row != ROW_IDLE && sighting->row != ROW_CONNECT;

    for (size_t i = 0; ns && i < G_N_ELEMENTS(subjects) - !has_statement; i++)
        sighting_add_sleep(sighting, &period_entry(deferred, &subjects[i])->tally, ns);
}

static void charge_sleep(void *process, const struct sighting *sighting, uint64_t ns)
{
    charge_next(process, sighting->statement, ns,
                (struct span){.row = sighting->row, .blocked_ns = ns, .detail = sighting->detail});
}

static bool has_windows(const struct polled_process *process)
{
    return process->account.aggregates->provisional != NULL;
}

/* NULL unless polls have found some of its crowd asleep. */
static const struct sleep_model *crowd_sleeps(const struct polled_process *process)
{
    const struct backend *backend = process->account.backend;
    const struct crowd *crowd = backend ? crowds_find(process->crowds, backend->identity) : NULL;

    return crowd && !sleep_model_is_empty(&crowd->sleeps) ? &crowd->sleeps : NULL;
}

/* Where no poll has found it in one kind of sleep, another kind stands in. NULL if none can. */
static const struct sleep_model *model_for(const struct polled_process *process,
                                           const struct sleep_model *wanted)
{
    const struct sleep_model *const models[] = {wanted, &process->asleep, &process->napping};

    for (size_t i = 0; i < G_N_ELEMENTS(models); i++)
        if (models[i] && !sleep_model_is_empty(models[i]))
            return models[i];
    return crowd_sleeps(process);
}

static void settle_sleep(struct polled_process *process, uint64_t ns,
                         const struct sleep_model *wanted, sleep_handler *handler)
{
    const struct sleep_model *model = ns ? model_for(process, wanted) : NULL;
    bool is_own = model == &process->asleep || model == &process->napping;
    struct sleep_division division = {
        ns, is_own ? running_model_active_share(&process->running) : NAN,
        process->account.aggregates->active_share_of_queue, is_own ? 0 : MOST_PARTS_OF_A_CROWD};

    if (model)
        sleep_model_divide(model, division, handler, process);
    else
        handler(process,
                &(struct sighting){.row = ROW_OTHER,
                                   .detail = UNSEEN_SLEEP_WAIT,
                                   .statement = process->state.statement},
                ns);
}

/* What its counters leave is then the time of interrupts, or was taken by a hypervisor. */
static bool is_never_asleep(const struct polled_process *process)
{
    return process->running.polls.sightings && sleep_model_is_empty(&process->asleep) &&
           sleep_model_is_empty(&process->napping) && !crowd_sleeps(process);
}

/* The counters can be ahead of the time that has passed, and their excess waits for the next. */
static void settle(struct polled_process *process)
{
    uint64_t run_ns = MIN(process->run_ns, process->unsettled_ns);
    uint64_t queue_ns = MIN(process->queue_ns, process->unsettled_ns - run_ns);
    uint64_t rest_ns = process->unsettled_ns - run_ns - queue_ns;
    uint64_t asleep_ns = is_never_asleep(process) ? 0 : rest_ns;
    uint64_t nap_ns = MIN(process->nap_ns, asleep_ns);
    uint64_t crowd_ns = MIN(process->crowd_ns, asleep_ns - nap_ns);

    if (!process->unsettled_ns)
        return;
    process->unsettled_since_ns = process->last.event.exit.time_ns - process->unsettled_ns;
    settle_sleep(process, nap_ns, &process->napping,
                 process->account.backend && has_windows(process) ? defer_sleep : charge_sleep);
    settle_sleep(process, crowd_ns, crowd_sleeps(process), charge_sleep);
    settle_sleep(process, asleep_ns - nap_ns - crowd_ns, &process->asleep, charge_sleep);
    running_model_divide(
        &process->running,
        (struct running_division){run_ns + rest_ns - asleep_ns, queue_ns, process->state.statement,
                                  !aggregates_leave_calls(process->account.aggregates)},
        charge_next, process);
    process->run_ns -= run_ns;
    process->queue_ns -= queue_ns;
    process->unsettled_ns = process->nap_ns = process->crowd_ns = 0;
    running_model_close_period(&process->running);
    sleep_model_close_period(&process->asleep);
    sleep_model_close_period(&process->napping);
}

static void add_counters(struct polled_process *process, const struct poll_event *poll)
{
    const struct poll_event *last = &process->last;
    const struct wal_usage *wal = &poll->event.state.wal, *old_wal = &last->event.state.wal;
    struct account *account = &process->account;

    process->run_ns += rise(last->run_ns, poll->run_ns);
    process->queue_ns += rise(last->event.exit.queue_ns, poll->event.exit.queue_ns);
    process->running.user_ticks += (double)rise(last->user_ticks, poll->user_ticks);
    process->running.kernel_ticks += (double)rise(last->kernel_ticks, poll->kernel_ticks);
    account_count(account, COUNT_PAGE_FAULTS, poll->event.page_faults - last->event.page_faults);
    account_count(account, COUNT_CONTEXT_SWITCHES,
                  poll->event.context_switches - last->event.context_switches);
    if (!account->backend)
        return;
    if (last->write_calls != UNKNOWN_WRITE_CALLS && poll->write_calls != UNKNOWN_WRITE_CALLS) {
        entry_add_metric(account_group(account), METRIC_WRITE_CALLS,
                         rise(last->write_calls, poll->write_calls));
        entry_add_metric(account_group(account), METRIC_PAGE_WRITES,
                         rise(last->page_writes, poll->page_writes));
    }
    account_count(account, COUNT_WAL_BYTES, rise(old_wal->bytes, wal->bytes));
    account_count(account, COUNT_WAL_RECORDS, rise(old_wal->records, wal->records));
    account_count(account, COUNT_FULL_PAGE_IMAGES,
                  rise(old_wal->full_page_images, wal->full_page_images));
}

/* A CPU sample belongs to the latest statement only if that had already started. */
static void post_marks(struct polled_process *process, const struct poll_event *poll)
{
    const struct sighting *state = &process->state;
    uint64_t now_ns = poll->event.exit.time_ns;
    uint64_t start_ns = poll->activity_start_ns ? MIN(poll->activity_start_ns, now_ns) : now_ns;
    enum row row = poll->is_probe && !state->is_running ? state->row : ROW_CPU;

    process->account.blamed = polled_transaction_blamed(&process->transaction, state->statement);
    if (process->account.samples.length)
        charge(process, NULL, (struct span){start_ns, start_ns, .row = row});
    if (process->account.samples.length || process->account.lock_waits.length)
        charge(process, state->statement, (struct span){now_ns, now_ns, .row = row});
}

static struct counted_time counted_since(const struct poll_event *last,
                                         const struct poll_event *poll)
{
    struct counted_time counted = {poll->active_ns, rise(last->run_ns, poll->run_ns),
                                   rise(last->event.exit.queue_ns, poll->event.exit.queue_ns), 0};

    counted.asleep_ns = rise(counted.run_ns + counted.queue_ns,
                             rise(last->event.exit.time_ns, poll->event.exit.time_ns));
    return counted;
}

/* Whether its time asleep since the last poll was in many short sleeps. */
static bool has_napped(const struct poll_event *last, const struct poll_event *poll,
                       uint64_t asleep_ns)
{
    const uint32_t least_naps = 4;
    uint32_t switches = poll->event.context_switches - last->event.context_switches;

    return switches >= least_naps && asleep_ns && asleep_ns < switches * SHORT_SLEEP_NS;
}

/* `sighting` is NULL if the poll was no sample. */
static void inform(struct sleep_model *model, const struct counted_time *counted,
                   const struct sighting *sighting)
{
    if (counted->active_ns != UNKNOWN_ACTIVE_NS)
        sleep_model_add_counted(model, counted);
    if (sighting && sighting->is_running)
        sleep_model_add_ready(model, sighting);
    else if (sighting)
        sleep_model_add_sleep(model, sighting);
}

/* Returns whether this is the first that its poll has read of the crowd. */
static bool inform_crowd(struct polled_process *process, const struct poll_event *poll,
                         const struct counted_time *counted, bool is_sample)
{
    struct crowd *crowd = crowds_add(process->crowds, process->account.backend->identity);
    struct sighting sighting = process->state;
    bool is_first = crowd->polled_ns != poll->crowd.poll_ns;

    sighting.weight_ns = poll->crowd.weight_ns;
    inform(&crowd->sleeps, counted, is_sample ? &sighting : NULL);
    crowd->polled_ns = poll->crowd.poll_ns;
    return is_first;
}

/* For its time outside the crowd, should no other poll find it asleep. */
static void keep_in_reserve(struct polled_process *process, struct sighting sleep)
{
    sleep.weight_ns = 1;
    sleep_model_add_sleep(&process->asleep, &sleep);
}

static void add_time(struct polled_process *process, const struct poll_event *poll, bool is_sample)
{
    const struct sighting *state = &process->state;
    uint64_t start_ns = process->last.event.exit.time_ns, end_ns = poll->event.exit.time_ns;
    struct counted_time counted = counted_since(&process->last, poll);
    bool is_nap = has_napped(&process->last, poll, counted.asleep_ns);
    bool in_crowd = process->account.backend && crowd_takes_span(&process->last, poll);
    bool is_independent = in_crowd
                              ? inform_crowd(process, poll, &counted, is_sample || !poll->has_moved)
                              : is_sample && process->account.backend;

    process->account.aggregates->period->counts[PERIOD_STATE_SAMPLES] += is_independent;
    if (!poll->has_moved) {
        charge(process, state->statement,
               (struct span){start_ns, end_ns, .blocked_ns = end_ns - start_ns, .row = state->row,
                             .detail = state->detail});
        return;
    }
    process->unsettled_ns += end_ns - start_ns;
    if (is_sample && state->is_running)
        state_mix_add(&process->running.polls, state);
    if (in_crowd && !(is_nap && has_windows(process))) {
        process->crowd_ns += counted.asleep_ns;
        if (is_sample && !state->is_running)
            keep_in_reserve(process, *state);
    } else if (is_nap) {
        process->nap_ns += counted.asleep_ns;
        inform(&process->napping, &counted, is_sample ? state : NULL);
        /* Such a sleep is often over by the time that the run state is read. */
        if (is_sample && state->is_running && state->detail)
            sleep_model_add_sleep(&process->napping, state);
    } else if (is_sample && !state->is_running) {
        sleep_model_add_sleep(&process->asleep, state);
    }
}

/* Only its end shows whether that wait is part of connecting. Call before the state is updated. */
static void follow_first_wait(struct polled_process *process, const struct poll_event *poll)
{
    struct sighting *state = &process->state;
    uint64_t waited_ns = process->first_wait_ns;

    process->first_wait_ns = 0;
    if (poll->has_moved || poll->event.type == EVENT_EXIT) {
        account_reclassify_as_connect(&process->account, state->detail, waited_ns);
        return;
    }
    if (state->row == ROW_CONNECT && state->detail && !poll->event.state.flags)
        state->row = ROW_IDLE;
    if (state->row == ROW_IDLE && process->account.backend && awaits_first_query(poll))
        process->first_wait_ns = waited_ns + poll->weight_ns;
}

/* Its counters are taken from here on, or from where tracing left them. */
static void start(struct polled_process *process, const struct poll_event *poll)
{
    struct backend_state state =
        process->was_traced ? process->last.event.state : poll->event.state;

    process->last = *poll;
    process->last.event.state = state;
    process->transaction.unfinished = (state.flags & STATE_IN_TRANSACTION) != 0;
    if (process->account.backend)
        process->account.backend->start_ns = poll->event.exit.time_ns;
}

static bool is_dormant(const struct polled_process *process, const struct poll_event *poll)
{
    const struct account *account = &process->account;

    return !poll->has_moved && poll->event.type == EVENT_POLL && process->state.row == ROW_IDLE &&
           account->backend && account->aggregates->serving > MOST_LISTED_BACKENDS &&
           account->generation != account->aggregates->generation && !awaits_first_query(poll);
}

static void wake(struct polled_process *process)
{
    uint64_t end_ns = process->last.event.exit.time_ns, ns = process->dormant_ns;

    process->dormant_ns = 0;
    if (ns)
        charge(process, NULL,
               (struct span){end_ns - ns, end_ns, .blocked_ns = ns, .row = ROW_IDLE,
                             .detail = process->state.detail});
}

/* Its time goes to the entry that stands for the rest. */
static void close_dormant_period(struct polled_process *process)
{
    struct backend *backend = process->account.backend;
    struct aggregates *aggregates = process->account.aggregates;
    struct period_entry *clients =
        period_rest(aggregates->period, ENTRY_CLIENTS, backend->identity);
    struct period_entry *rest = period_rest(aggregates->period, ENTRY_BACKEND, backend->identity);
    uint64_t end_ns = process->last.event.exit.time_ns;

    sighting_add_sleep(&process->state, &clients->tally, process->dormant_ns);
    sighting_add_sleep(&process->state, &rest->tally, process->dormant_ns);
    entry_add_metric(rest, METRIC_START_NS, end_ns - process->dormant_ns);
    entry_add_metric(rest, METRIC_END_NS, end_ns);
    entry_add_metric(clients, METRIC_MOST_SERVING,
                     aggregates_serve(aggregates, backend->identity, 0));
    account_extend_watch(&process->account, end_ns);
    aggregates->period->unlisted_backends++;
    process->dormant_ns = 0;
}

void polled_process_event(struct polled_process *process, const struct poll_event *poll)
{
    struct account *account = &process->account;
    bool is_sample = false;
    struct sighting sighting;

    if (is_dormant(process, poll)) {
        process->dormant_ns += poll->weight_ns;
        process->last.event.exit.time_ns = poll->event.exit.time_ns;
        return;
    }
    wake(process);
    follow_first_wait(process, poll);
    if (poll->has_moved && poll->event.type == EVENT_POLL &&
        sighting_of(account->aggregates, &process->facts, &process->descriptors, poll, &sighting)) {
        if (awaits_first_query(poll) && sighting.row == ROW_IDLE)
            sighting.row = ROW_CONNECT;
        process->state = sighting;
        if (sighting.row == ROW_IDLE || sighting.row == ROW_CLIENT)
            process->client_wait =
                (struct sighting){.row = sighting.row, .detail = sighting.detail};
        is_sample = !poll->is_probe;
    }
    if (!process->is_seen)
        start(process, poll);
    add_counters(process, poll);
    add_time(process, poll, is_sample && process->is_seen);
    if (account->backend) {
        polled_transaction_advance(&process->transaction, account, &process->last, poll,
                                   &process->state);
        work_tracker_poll(&process->work, &process->last, poll,
                          polls_share_execution(&process->last, poll) ? process->state.statement
                                                                      : NULL);
        account->backend->statement = process->state.statement ?: account->backend->statement;
        account_extend_watch(account, poll->event.exit.time_ns);
    }
    post_marks(process, poll);
    process->last = *poll;
    process->is_seen = true;
}

void polled_process_sample(struct polled_process *process, const struct sample *sample,
                           struct statement *statement)
{
    struct sighting sighting;

    if (!sample->call.is_known || !process->account.backend)
        return;
    sighting = sighting_of_sample(sample, &process->descriptors,
                                  process->last.event.state.client_fd, &process->client_wait);
    sighting.statement = statement;
    running_model_add_sample(&process->running, &sighting);
}

void polled_process_close_period(struct polled_process *process)
{
    process->first_wait_ns = 0;
    if (process->dormant_ns) {
        close_dormant_period(process);
        return;
    }
    settle(process);
    account_close_period(&process->account);
}

void polled_process_free(struct polled_process *process)
{
    wake(process);
    settle(process);
    work_tracker_clear(&process->work);
    account_clear(&process->account);
    descriptors_clear(&process->descriptors);
    running_model_clear(&process->running);
    sleep_model_clear(&process->asleep);
    sleep_model_clear(&process->napping);
    g_free(process);
}

struct account *polled_process_account(struct polled_process *process)
{
    return &process->account;
}

void polled_process_set_file(struct polled_process *process, int fd, const char *path, int flags)
{
    descriptors_set(&process->descriptors, fd, path, flags);
}

void polled_process_mark(const struct polled_process *process, GHashTable *in_use)
{
    account_mark(&process->account, in_use);
    descriptors_mark(&process->descriptors, in_use);
    g_hash_table_add(in_use, process->state.statement);
    work_tracker_mark(&process->work, in_use);
    running_model_mark(&process->running, in_use);
    sleep_model_mark(&process->asleep, in_use);
    sleep_model_mark(&process->napping, in_use);
    for (unsigned i = 0; i < process->transaction.sequence.length; i++)
        g_hash_table_add(in_use, process->transaction.sequence.at[i]);
}
