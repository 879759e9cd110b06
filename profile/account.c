#include "profile/account.h"

#include <string.h>

#include "profile/period_fold.h"
#include "profile/phase.h"

/* A CPU sample, or a sample of the waits for this process's locks. It holds references. */
struct mark {
    struct account_sample sample; /* only its time, for the second kind */
    struct identity *waiter;
    uint64_t weight_ns;
};

/* The first two are the group's and the backend's, which keep histograms and files. */
#define WIDE_TALLIES 2
#define OWN_TALLY 1
#define STATEMENT_TALLY 3

struct targets {
    struct tally *at[4];
    unsigned count;
    struct period_entry *statement; /* NULL for none */
};

static void free_mark(void *data)
{
    struct mark *mark = data;

    stack_unref(mark->sample.stack);
    inspection_unref(mark->sample.inspected.inspection);
    identity_unref(mark->waiter);
    g_free(mark);
}

void account_init(struct account *account, struct aggregates *aggregates, pid_t pid,
                  struct identity *identity, const char *helper_type)
{
    *account = (struct account){.aggregates = aggregates,
                                .helper_type = g_intern_string(helper_type),
                                .pid = pid,
                                .steps = g_array_new(false, false, sizeof(struct step))};
    if (!identity)
        return;
    account->backend = g_new(struct backend, 1);
    *account->backend = (struct backend){.id = ++aggregates->backends_seen, .identity = identity};
}

G_GNUC_NO_INLINE static void open_entries(struct account *account)
{
    struct aggregates *aggregates = account->aggregates;
    struct backend *backend = account->backend;

    account->generation = aggregates->generation;
    if (!backend) {
        account->group = period_helper(aggregates->period, account->helper_type);
        return;
    }
    account->group = period_rest(aggregates->period, ENTRY_CLIENTS, backend->identity);
    account->own = period_entry(aggregates->period,
                                &(struct entry_subject){ENTRY_BACKEND, backend->id,
                                                        backend->identity, .pid = account->pid});
    entry_add_metric(account->group, METRIC_MOST_SERVING,
                     aggregates_serve(aggregates, backend->identity, 0));
}

struct period_entry *account_group(struct account *account)
{
    if (account->generation != account->aggregates->generation)
        open_entries(account);
    return account->group;
}

void account_close_period(struct account *account)
{
    const struct backend *backend = account->backend;

    if (!backend)
        return;
    account_group(account);
    entry_add_metric(account->own, METRIC_START_NS, backend->start_ns);
    entry_add_metric(account->own, METRIC_END_NS, backend->end_ns);
    statement_unref(account->own->subject.statement);
    account->own->subject.statement = SUBJECT_REF(backend->statement);
}

void account_extend_watch(struct account *account, uint64_t time_ns)
{
    account->backend->end_ns = time_ns;
    aggregates_cover(account->aggregates, account->backend->start_ns, time_ns);
}

void account_set_serving(struct account *account, bool is_serving)
{
    struct backend *backend = account->backend;

    if (!backend || backend->is_serving == is_serving)
        return;
    account_group(account);
    backend->is_serving = is_serving;
    entry_add_metric(account->group, METRIC_MOST_SERVING,
                     aggregates_serve(account->aggregates, backend->identity, is_serving ? 1 : -1));
}

void account_set_identity(struct account *account, struct identity *identity)
{
    struct backend *backend = account->backend;

    aggregates_serve(account->aggregates, backend->identity, -backend->is_serving);
    aggregates_serve(account->aggregates, identity, backend->is_serving);
    identity_unref(backend->identity);
    backend->identity = identity;
    account->generation = 0;
}

void account_clear(struct account *account)
{
    if (account->backend) {
        account_set_serving(account, false);
        account_close_period(account);
        entry_add_metric(account->own, METRIC_ENDED, !account->aggregates->closing);
        identity_unref(account->backend->identity);
        g_free(account->backend);
    }
    tally_clear(&account->lead_in);
    tally_clear(&account->transaction);
    g_array_unref(account->steps);
    g_queue_clear_full(&account->samples, free_mark);
    g_queue_clear_full(&account->lock_waits, free_mark);
}

void account_mark(const struct account *account, GHashTable *in_use)
{
    struct statement *const statements[] = {account->running, account->answered, account->payer,
                                            account->blamed,
                                            account->backend ? account->backend->statement : NULL};

    for (size_t i = 0; i < G_N_ELEMENTS(statements); i++)
        g_hash_table_add(in_use, statements[i]);
    for (const GList *each = account->samples.head; each; each = each->next)
        g_hash_table_add(in_use, ((const struct mark *)each->data)->sample.statement);
    for (guint i = 0; i < account->steps->len; i++) {
        const struct step *step = &g_array_index(account->steps, struct step, i);

        g_hash_table_add(in_use, step->statement ? step->statement : (void *)step->file);
    }
}

static struct statement *statement_for(const struct account *account, enum row row)
{
    if (row == ROW_CLIENT && !account->running)
        return account->answered ? account->answered : account->aggregates->no_statement;
    return account->payer && row_is_commit(row) ? account->payer : account->running;
}

static inline struct period_entry *entry_of(struct account *account, struct statement *statement)
{
    struct identity *identity = account->backend->identity;
    struct period_entry *entry =
        aggregates_cached(account->aggregates, &statement->cache, identity);

    return entry ? entry : aggregates_statement_entry(account->aggregates, identity, statement);
}

static inline struct targets targets_for(struct account *account, enum row row)
{
    struct statement *statement = statement_for(account, row);
    struct period_entry *entry;

    account_group(account);
    if (!account->backend)
        return (struct targets){{&account->group->tally}, 1, NULL};
    /* An hour's idleness, or a slow login, is not the fault of the statement that comes next. */
    if (row == ROW_IDLE || row == ROW_CONNECT)
        return (struct targets){
            {&account->group->tally, &account->own->tally, &account->transaction}, 3, NULL};
    entry = statement ? entry_of(account, statement) : NULL;
    return (struct targets){{&account->group->tally, &account->own->tally, &account->transaction,
                             entry ? &entry->tally : &account->lead_in},
                            4,
                            entry};
}

static bool is_due(const GQueue *marks, const struct span *span)
{
    return marks->head && ((const struct mark *)marks->head->data)->sample.time_ns < span->end_ns;
}

static bool has_run(const struct account *account, const struct statement *statement)
{
    return statement && account->backend &&
           aggregates_cached(account->aggregates, &statement->cache, account->backend->identity);
}

/*
 * A poll sees only the latest statement, and system calls cannot tell apart those that share the
 * time between two of them. The sample's own text may be cut, so a traced backend goes by it only
 * if it names a statement that has run.
 */
static bool goes_by_own_text(const struct account *account, enum row row,
                             const struct account_sample *sample)
{
    return sample->is_polled
               ? sample->statement != NULL
               : row == ROW_CPU && account->running && has_run(account, sample->statement);
}

static void count_sample(const struct targets *targets, const struct stack *stack)
{
    for (unsigned i = 0; i < targets->count; i++) {
        targets->at[i]->counts[COUNT_SAMPLES]++;
        if (strcmp(stack->phase, OWN_PHASE) == 0)
            targets->at[i]->counts[COUNT_OWN_SAMPLES]++;
        else
            tally_item(targets->at[i], ITEM_PHASE, stack->phase, 0)->count++;
    }
}

static void post_sample(struct account *account, struct targets targets, enum row row,
                        const struct account_sample *sample)
{
    struct period_entry *entry = account->group;

    if (account->backend && goes_by_own_text(account, row, sample)) {
        entry = entry_of(account, sample->statement);
        targets = (struct targets){
            {&account->group->tally, &account->own->tally, &account->transaction, &entry->tally},
            4,
            entry};
    } else if (account->backend) {
        entry = entry_of(account, statement_for(account, row) ?: account->aggregates->no_statement);
    }
    if (sample->stack)
        count_sample(&targets, sample->stack);
    if (sample->stack && account->backend)
        entry_add_samples(entry, sample->stack, 1);
    /* Each statement is followed by as much lead-in as it took, so this keeps its shares right. */
    if (!statement_for(account, row) && row != ROW_IDLE && has_run(account, sample->statement))
        entry = entry_of(account, sample->statement);
    if (sample->inspected.inspection)
        inspection_post(&sample->inspected, account->aggregates->period, &entry->tally);
}

void post_lock_holder(struct aggregates *aggregates, struct identity *waiter, const char *holder,
                      enum row row, uint64_t weight_ns)
{
    struct period *period = aggregates->period;
    struct item *item = tally_item(&period_rest(period, ENTRY_CLIENTS, waiter)->tally, ITEM_HOLDER,
                                   period_name(period, holder), row);

    item->count++;
    item->ns += weight_ns;
}

static void post_lock_wait(struct account *account, enum row row, const struct mark *mark)
{
    struct statement *blamed =
        account->blamed ? account->blamed : account->aggregates->no_statement;

    post_lock_holder(account->aggregates, mark->waiter,
                     account->backend ? blamed->text : account->helper_type, row, mark->weight_ns);
    if (!account->backend)
        return;
    entry_add_metric(entry_of(account, blamed), METRIC_BLOCKING_NS, mark->weight_ns);
    /* Any of the transaction's statements may have taken the lock. */
    for (guint i = 0; account->in_transaction && i < account->steps->len; i++) {
        struct statement *earlier = g_array_index(account->steps, struct step, i).statement;

        if (earlier && earlier != blamed)
            entry_add_metric(entry_of(account, earlier), METRIC_BLOCKING_NS, mark->weight_ns);
    }
}

G_GNUC_NO_INLINE static void post_marks(struct account *account, const struct span *span)
{
    struct targets targets = targets_for(account, span->row);

    while (is_due(&account->samples, span)) {
        struct mark *mark = g_queue_pop_head(&account->samples);

        post_sample(account, targets, span->row, &mark->sample);
        free_mark(mark);
    }
    while (is_due(&account->lock_waits, span)) {
        struct mark *mark = g_queue_pop_head(&account->lock_waits);

        post_lock_wait(account, span->row, mark);
        free_mark(mark);
    }
}

/* Keeps the metrics that say when there was work, and whether a statement is slow. */
static inline void post_metrics(struct account *account, const struct targets *targets,
                                const struct span *span)
{
    uint64_t *work = account->group->metrics;

    if (span->row == ROW_IDLE || span->end_ns == span->start_ns)
        return;
    if (!work[METRIC_START_NS] || span->start_ns < work[METRIC_START_NS])
        work[METRIC_START_NS] = span->start_ns;
    work[METRIC_END_NS] = MAX(work[METRIC_END_NS], span->end_ns);
    if (!account->running || !targets->statement)
        return;
    if (span->end_ns >= account->running_since_ns + SLOW_NS)
        entry_add_metric(targets->statement, METRIC_LONGEST_NS,
                         span->end_ns - account->running_since_ns);
    if (span->row == ROW_LOCK)
        account->running->lock_ns += span->end_ns - span->start_ns;
}

void account_charge(struct account *account, const struct span *span)
{
    uint64_t own_ns = span->end_ns - span->start_ns - span->queue_ns - span->tracer_ns;
    struct targets targets = targets_for(account, span->row);

    for (unsigned i = 0; i < targets.count; i++) {
        struct tally *tally = targets.at[i];

        tally->row_ns[span->row] += own_ns;
        /* Most are zero, and each lies in a cache line of its own. */
        if (span->blocked_ns)
            tally->blocked_ns[span->row] += MIN(span->blocked_ns, own_ns);
        if (span->queue_ns || span->tracer_ns) {
            tally->row_ns[ROW_CPU_QUEUE] += span->queue_ns;
            tally->row_ns[ROW_TRACER] += span->tracer_ns;
        }
        if (span->is_lost)
            tally->counts[COUNT_LOST_NS] += own_ns;
        if (i == STATEMENT_TALLY && span->row == ROW_CLIENT && !account->running)
            tally_item(tally, ITEM_WAIT, IDLE_IN_TRANSACTION_WAIT, span->row)->ns += own_ns;
        else if (span->detail)
            tally_item(tally, ITEM_WAIT, span->detail, span->row)->ns += own_ns;
    }
    post_metrics(account, &targets, span);
    if (account->in_transaction) {
        account->latency_row_ns[span->row] += own_ns;
        account->latency_row_ns[ROW_CPU_QUEUE] += span->queue_ns;
        account->latency_row_ns[ROW_TRACER] += span->tracer_ns;
    }
    if (is_due(&account->samples, span) || is_due(&account->lock_waits, span))
        post_marks(account, span);
}

void account_add_step(struct account *account, const struct step *step)
{
    if (!account->in_transaction)
        return;
    /* When there is no more room, the last place goes to the longest of the rest. */
    if (account->steps->len < MAX_STEPS)
        g_array_append_vals(account->steps, step, 1);
    else if (step->duration_ns >
             g_array_index(account->steps, struct step, MAX_STEPS - 1).duration_ns)
        g_array_index(account->steps, struct step, MAX_STEPS - 1) = *step;
}

static inline uint64_t unposted_ns(const struct finished_call *call)
{
    return call->step.duration_ns - MIN(call->posted_ns, call->step.duration_ns);
}

static inline void add_call(struct item *item, const struct finished_call *call)
{
    item->count++;
    item->errors += call->failed;
    item->bytes += call->bytes;
    item->ns += unposted_ns(call);
}

static inline void post_call_details(struct tally *tally, struct item *item,
                                     const struct finished_call *call)
{
    if (!call->is_cut)
        histogram_add(&item->durations, call->step.duration_ns, 1);
    if (call->file)
        add_call(tally_next_item(tally, ITEM_FILE, call->file->name, call->file->file_class), call);
}

void account_calls(struct account *account, const struct finished_call *const *calls,
                   unsigned count)
{
    struct targets targets = targets_for(account, calls[0]->step.row);
    struct item sum = {0};

    for (unsigned i = 0; i < count; i++)
        add_call(&sum, calls[i]);
    for (unsigned i = 0; i < targets.count; i++) {
        struct item *item;

        if (i == OWN_TALLY && account->aggregates->is_window)
            continue;
        item = tally_item(targets.at[i], ITEM_CALL, calls[0]->step.call, 0);
        item_merge(item, &sum);
        if (calls[0]->step.row == ROW_WAL_SYNC)
            targets.at[i]->counts[COUNT_FLUSHES] += count;
        for (unsigned j = 0; i < WIDE_TALLIES && j < count; j++)
            post_call_details(targets.at[i], item, calls[j]);
    }
    account->aggregates->calls += account->backend ? count : 0;
}

void account_call_progress(struct account *account, const struct finished_call *call)
{
    struct targets targets = targets_for(account, call->step.row);
    uint64_t ns = unposted_ns(call);

    for (unsigned i = 0; ns && i < targets.count; i++) {
        tally_item(targets.at[i], ITEM_CALL, call->step.call, 0)->ns += ns;
        if (i < WIDE_TALLIES && call->file)
            tally_item(targets.at[i], ITEM_FILE, call->file->name, call->file->file_class)->ns +=
                ns;
    }
}

void account_count(struct account *account, enum counter counter, uint64_t amount)
{
    struct targets targets;

    if (!amount)
        return;
    targets = targets_for(account, ROW_CPU);
    for (unsigned i = 0; i < targets.count; i++)
        targets.at[i]->counts[counter] += amount;
}

static uint64_t take(uint64_t *from, uint64_t most)
{
    uint64_t taken = MIN(*from, most);

    *from -= taken;
    return taken;
}

void account_retract(struct account *account, enum counter counter)
{
    struct targets targets = targets_for(account, ROW_CPU);

    for (unsigned i = 0; i < targets.count; i++)
        take(&targets.at[i]->counts[counter], 1);
}

void account_reclassify_as_connect(struct account *account, const char *wait, uint64_t ns)
{
    struct targets targets = targets_for(account, ROW_IDLE);

    for (unsigned i = 0; ns && i < targets.count; i++) {
        struct tally *tally = targets.at[i];
        uint64_t moved_ns = take(&tally_item(tally, ITEM_WAIT, wait, ROW_IDLE)->ns, ns);

        tally_item(tally, ITEM_WAIT, wait, ROW_CONNECT)->ns += moved_ns;
        tally->row_ns[ROW_CONNECT] += take(&tally->row_ns[ROW_IDLE], moved_ns);
        tally->blocked_ns[ROW_CONNECT] += take(&tally->blocked_ns[ROW_IDLE], moved_ns);
    }
}

void account_start_statement(struct account *account, struct statement *statement, uint64_t time_ns)
{
    if (!account->running) {
        tally_merge(&entry_of(account, statement)->tally, &account->lead_in);
        tally_reset(&account->lead_in);
    }
    account->running = statement;
    account->running_since_ns = time_ns;
    account->backend->statement = statement;
    account_add_step(account,
                     &(struct step){.start_ns = time_ns, .statement = statement, .row = ROW_NONE});
}

static void push_mark(GQueue *marks, struct mark mark)
{
    g_queue_push_tail(marks, g_memdup2(&mark, sizeof mark));
}

void account_add_sample(struct account *account, const struct account_sample *sample)
{
    if (sample->inspected.inspection)
        (void)g_rc_box_acquire(sample->inspected.inspection);
    push_mark(&account->samples, (struct mark){.sample = *sample});
}

void account_add_lock_wait(struct account *account, struct identity *waiter, uint64_t time_ns,
                           uint64_t weight_ns)
{
    push_mark(&account->lock_waits, (struct mark){.sample.time_ns = time_ns,
                                                  .waiter = g_rc_box_acquire(waiter),
                                                  .weight_ns = weight_ns});
}
