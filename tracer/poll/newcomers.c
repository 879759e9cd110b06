#include "tracer/poll/newcomers.h"

#include <string.h>

#include "attach/backend.h"
#include "attach/process.h"
#include "base/clock.h"
#include "base/kernel_release.h"
#include "tracer/poll/forks.h"

#define READS_PER_POLL 2

/* Finding a backend's client is slow, so the answer is reused for others of the same identity. */
#define TRUST_OWN_CLIENT_NS NS_PER_S
#define TRUST_STRANGER_NS (100 * NS_PER_MS)

/* A slow start is seldom missed, so it claims what a brief life does on average. */
#define SLOW_START_CLAIM_NS (3 * NS_PER_MS)
#define MAX_ADMITTED 1000

struct sighting {
    struct poll_event poll;
    char *activity;
};

struct newcomer {
    struct subject subject;
    bool is_identified;
    bool is_slow; /* it was identified while it was starting */
    GArray *sightings;
};

struct newcomers {
    const struct server *server;
    int index;
    struct slot_ledger *slots;
    struct newcomers_listener listener;
    bool counts_teardown;
    struct forks *forks;
    GArray *pids;         /* scratch space */
    GPtrArray *all;       /* of struct newcomer */
    GHashTable *admitted; /* the login_key() of those that have been seen logged in */
    uint64_t found_ns, polled_ns, fleeting_ns;
    unsigned peak, exits;
    struct {
        struct pg_identity identity;
        bool is_own;
        uint64_t until_ns;
    } client;
};

static void clear_sighting(void *sighting)
{
    g_free(((struct sighting *)sighting)->activity);
}

static void free_newcomer(void *data)
{
    struct newcomer *newcomer = data;

    subject_release(&newcomer->subject);
    g_array_unref(newcomer->sightings);
    g_free(newcomer);
}

struct newcomers *newcomers_new(const struct server *server, int index, struct slot_ledger *slots,
                                const struct newcomers_listener *listener, bool has_windows)
{
    const long first_without_teardown = 616; /* it runs sched_process_exit before that */
    struct newcomers *self = g_new(struct newcomers, 1);

    *self = (struct newcomers){server,
                               index,
                               slots,
                               *listener,
                               !has_windows || kernel_release() < first_without_teardown,
                               forks_new(server->postmaster),
                               g_array_new(false, false, sizeof(pid_t)),
                               g_ptr_array_new_with_free_func(free_newcomer),
                               g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL),
                               .found_ns = clock_now_ns(),
                               .polled_ns = clock_now_ns(),
                               .fleeting_ns = FLEETING_NS};
    return self;
}

void newcomers_free(struct newcomers *self)
{
    if (!self)
        return;
    forks_free(self->forks);
    g_array_unref(self->pids);
    g_ptr_array_unref(self->all);
    g_hash_table_destroy(self->admitted);
    g_free(self);
}

static bool is_stranger(const struct newcomers *self, pid_t pid)
{
    struct process_stat process;

    return !forks_are_exact(self->forks) && process_read_stat(pid, &process) &&
           process.parent != self->server->postmaster;
}

bool newcomers_find(struct newcomers *self)
{
    bool has_run = forks_take(self->forks, g_array_set_size(self->pids, 0));
    uint64_t now_ns = clock_now_ns(), born_ns = self->found_ns + (now_ns - self->found_ns) / 2;

    self->found_ns = now_ns;
    for (guint i = 0; i < self->pids->len; i++) {
        pid_t pid = g_array_index(self->pids, pid_t, i);
        struct newcomer *newcomer;

        if (is_stranger(self, pid) || self->listener.is_watched(self->listener.context, pid))
            continue;
        newcomer = g_new0(struct newcomer, 1);
        subject_init(&newcomer->subject, pid, self->index, &self->server->layout);
        newcomer->subject.watch.event.since_ns = born_ns;
        newcomer->subject.watch.event.process_flags = PROCESS_BORN;
        newcomer->subject.last.write_calls = 0;
        newcomer->sightings = g_array_new(false, false, sizeof(struct sighting));
        g_array_set_clear_func(newcomer->sightings, clear_sighting);
        g_ptr_array_add(self->all, newcomer);
    }
    return has_run || self->all->len;
}

static bool has_own_client(struct newcomers *self, const struct subject *subject)
{
    uint64_t now_ns = clock_now_ns();

    if (now_ns > self->client.until_ns ||
        memcmp(&self->client.identity, &subject->identity, sizeof subject->identity) != 0) {
        self->client.identity = subject->identity;
        self->client.is_own =
            self->listener.is_own_client(self->listener.context, subject->watch.event.pid);
        self->client.until_ns =
            now_ns + (self->client.is_own ? TRUST_OWN_CLIENT_NS : TRUST_STRANGER_NS);
        /* One that is exiting may have lost its client, which says nothing of the others. */
        if (!self->client.is_own && subject->watch.event.state.flags & STATE_EXITING)
            self->client.until_ns = 0;
    }
    return self->client.is_own;
}

static bool is_old(const struct subject *subject)
{
    return subject->watch.event.since_ns + BRIEF_NS < clock_now_ns();
}

static char *login_key(const struct pg_identity *names)
{
    return g_strjoin("\n", names->database, names->user, names->application, NULL);
}

static void admit(struct newcomers *self, const struct pg_identity *names)
{
    if (g_hash_table_size(self->admitted) < MAX_ADMITTED)
        g_hash_table_add(self->admitted, login_key(names));
}

static bool has_logged_in(struct newcomers *self, struct subject *subject)
{
    struct pg_identity asked = subject->identity;

    if (!subject_identify(subject))
        return false;
    admit(self, &subject->identity);
    if (*asked.database)
        admit(self, &asked);
    return true;
}

/* After a slow authentication, a backend may not live until the next poll. */
static bool read_identity(struct newcomers *self, struct newcomer *newcomer)
{
    struct subject *subject = &newcomer->subject;

    newcomer->is_slow = subject->watch.event.state.flags & STATE_STARTING;
    if (!newcomer->is_slow)
        return has_logged_in(self, subject);
    return is_old(subject) &&
           backend_identify_early(subject->layout, subject->watch.event.pid, &subject->identity);
}

static void identify(struct newcomers *self, struct newcomer *newcomer)
{
    struct subject *subject = &newcomer->subject;

    if (newcomer->is_identified || !read_identity(self, newcomer))
        return;
    if (self->listener.is_own_client && has_own_client(self, subject))
        subject->watch.event.process_flags |= PROCESS_OWN_CLIENT;
    else if (self->listener.is_own_client && subject->watch.event.state.flags & STATE_EXITING)
        return;
    newcomer->is_identified = true;
}

static void sight(struct newcomers *self, struct newcomer *newcomer, uint64_t weight_ns)
{
    struct subject *subject = &newcomer->subject;
    enum reading reading = subject_read(subject, NULL);
    struct sighting sighting;

    if (reading == READING_GONE) /* a zombie, which waits only to be reaped */
        return;
    if (reading == READING_FAILED && !self->counts_teardown)
        return;
    if (reading == READING_FAILED) {
        /* It is being torn down, which takes its time too. */
        subject->last.event.state.flags = STATE_EXITING;
        subject->last.event.nr = NO_CALL;
        subject->last.event.exit.time_ns = clock_now_ns();
        subject->last.activity = NULL;
    } else {
        identify(self, newcomer);
    }
    sighting = (struct sighting){subject->last, g_strdup(subject->last.activity)};
    sighting.poll.weight_ns = weight_ns;
    g_array_append_val(newcomer->sightings, sighting);
}

/* These come and go in recovery, and run no transaction. */
static bool is_auxiliary(const struct newcomers *self, const struct newcomer *newcomer)
{
    static const char *const types[] = {STARTUP_PROCESS, "walreceiver", NULL};

    return newcomer->is_identified &&
           g_strv_contains(types, server_process_type(self->server, &newcomer->subject.identity));
}

static void stake_claim(const struct newcomers *self, const struct newcomer *newcomer,
                        struct poll_event *first)
{
    g_autofree char *key = newcomer->is_slow ? login_key(&newcomer->subject.identity) : NULL;

    if (!key)
        first->claim_ns = first->weight_ns;
    else if (g_hash_table_contains(self->admitted, key))
        first->claim_ns = SLOW_START_CLAIM_NS;
    else
        first->may_be_refusal = true;
}

static void report_brief(struct newcomers *self, const struct newcomer *newcomer)
{
    const struct subject *subject = &newcomer->subject;
    bool has_slot = !is_auxiliary(self, newcomer);

    for (guint i = 0; i < newcomer->sightings->len; i++) {
        struct sighting *sighting = &g_array_index(newcomer->sightings, struct sighting, i);

        sighting->poll.event.type = EVENT_BRIEF_POLL;
        if (i == 0 && has_slot)
            stake_claim(self, newcomer, &sighting->poll);
        sighting->poll.is_fleeting =
            subject->watch.event.since_ns + self->fleeting_ns > self->polled_ns;
        sighting->poll.event.process_flags = subject->watch.event.process_flags;
        sighting->poll.activity = sighting->activity;
        sighting->poll.identity = newcomer->is_identified ? &subject->identity : NULL;
        self->listener.on_event(self->listener.context, &sighting->poll.event);
    }
    self->exits += has_slot;
    if (self->slots)
        slot_ledger_add_brief(self->slots, &subject->last.event.state.wal);
}

/* The polls that caught it become its own. Its start-up transaction is not the client's. */
static void report_lasting(struct newcomers *self, struct newcomer *newcomer)
{
    uint64_t before_ns = newcomer->subject.watch.event.since_ns;
    uint32_t first_id;

    subject_release(&newcomer->subject);
    first_id = self->listener.on_lasting(self->listener.context, &newcomer->subject);
    for (guint i = 0; i < newcomer->sightings->len; i++) {
        struct sighting *sighting = &g_array_index(newcomer->sightings, struct sighting, i);
        struct backend_state *state = &sighting->poll.event.state;

        if (state->flags & STATE_STARTING || (int32_t)(state->next_xact_id - first_id) <= 0) {
            state->next_xact_id = first_id;
            state->flags &= ~STATE_IN_TRANSACTION;
        }
        sighting->poll.activity = sighting->activity;
        sighting->poll.weight_ns = sighting->poll.event.exit.time_ns - before_ns;
        before_ns = sighting->poll.event.exit.time_ns;
        if (sighting->poll.event.type == EVENT_POLL)
            self->listener.on_event(self->listener.context, &sighting->poll.event);
    }
}

static bool is_exiting(const struct subject *subject)
{
    uint8_t flag;

    return backend_read(subject->watch.event.pid, subject->layout->exiting, &flag, sizeof flag) &&
           flag;
}

/* One that is exiting may have given up its slot, which then counts it as brief. */
static bool has_lasted(struct newcomers *self, struct newcomer *newcomer, bool is_last)
{
    struct subject *subject = &newcomer->subject;

    return (is_last || is_old(subject)) && has_logged_in(self, subject) &&
           (is_last || !newcomer->is_identified || !is_exiting(subject));
}

void newcomers_poll(struct newcomers *self, bool is_last)
{
    uint64_t now_ns = clock_now_ns(), elapsed_ns = now_ns - self->polled_ns;
    guint alive, reads, first;

    self->polled_ns = now_ns;
    for (guint i = self->all->len; i-- > 0;) {
        struct newcomer *newcomer = self->all->pdata[i];

        if (process_run_ns(newcomer->subject.watch.event.pid) == PROCESS_IS_GONE) {
            report_brief(self, newcomer);
        } else if (has_lasted(self, newcomer, is_last)) {
            report_lasting(self, newcomer);
        } else {
            continue;
        }
        g_ptr_array_remove_index_fast(self->all, i);
    }
    alive = self->all->len;
    self->peak = MAX(self->peak, alive);
    reads = MIN(alive, READS_PER_POLL);
    first = alive ? g_random_int() % alive : 0;
    for (guint i = 0; i < reads; i++)
        sight(self, self->all->pdata[(first + i) % alive], elapsed_ns * alive / reads);
}

void newcomers_set_fleeting(struct newcomers *self, uint64_t ns)
{
    self->fleeting_ns = ns;
}

void newcomers_list(const struct newcomers *self, GArray *pids)
{
    for (guint i = 0; i < self->all->len; i++)
        g_array_append_val(pids, ((struct newcomer *)self->all->pdata[i])->subject.watch.event.pid);
}

void newcomers_drop(struct newcomers *self, pid_t pid)
{
    for (guint i = self->all->len; i-- > 0;)
        if (((struct newcomer *)self->all->pdata[i])->subject.watch.event.pid == pid)
            g_ptr_array_remove_index_fast(self->all, i);
}

void newcomers_take_counts(struct newcomers *self, struct brief_totals *totals)
{
    totals->most_at_once = self->peak;
    totals->connections = self->exits;
    self->peak = self->exits = 0;
}
