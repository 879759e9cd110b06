#include "session/process_filter.h"

#include "attach/backend.h"
#include "attach/process.h"
#include "base/clock.h"
#include "session/ledger_files.h"
#include "session/process_scanner.h"
#include "session/process_tree.h"
#include "tracer/calls.h"

/* Start-up takes a few hundred system calls. A process that makes this many will not finish it. */
#define MOST_BUFFERED_EVENTS 5000

struct process_filter {
    struct process_table table;
    struct process_scanner scanner;
    uint64_t polled_ns;
};

static void reject(struct process_table *table, struct table_entry *entry)
{
    process_table_ignore(entry);
    table->engine->ops->forget(table->engine, entry->pid);
}

static void admit_or_reject(struct process_table *table, struct table_entry *entry,
                            const struct event *event)
{
    struct pg_identity identity = *(const struct pg_identity *)event_payload(event);
    /* Where a build hides its clients' sockets, any new backend may be the command's. */
    bool may_be_ours = table->options.selection->own_clients &&
                       !process_table_server(table, entry->server)->layout.port;

    if (event->process_flags & PROCESS_OWN_CLIENT || may_be_ours ||
        process_table_selects(table, entry->server, &identity))
        process_table_admit(table, entry, &identity);
    else
        reject(table, entry);
}

/* A followed command's process is recorded even if it never finishes start-up, like the logger. */
static void admit_without_identity(struct process_table *table, struct table_entry *entry,
                                   const struct event *event)
{
    const struct server *server = process_table_server(table, entry->server);
    bool is_last_chance = event->type == EVENT_EXIT || entry->buffered->len > MOST_BUFFERED_EVENTS;
    struct pg_identity identity;

    if (event->type == EVENT_CALL && !is_last_chance)
        return;
    if (backend_identify(&server->layout, entry->pid, &identity) &&
        !server_is_client_backend(server, &identity))
        process_table_admit(table, entry, &identity);
    else if (is_last_chance)
        process_table_admit(table, entry, &(struct pg_identity){0});
}

static void buffer_event(struct process_table *table, struct table_entry *entry,
                         const struct event *event)
{
    struct event *copy = g_memdup2(event, sizeof *event + event->payload_bytes);

    if (event->server == NO_SERVER) /* its state was not read */
        copy->state.flags |= STATE_STARTING;
    g_ptr_array_add(entry->buffered, copy);
    if (table->tree)
        admit_without_identity(table, entry, event);
    else if (entry->buffered->len > MOST_BUFFERED_EVENTS)
        reject(table, entry);
}

/* Returns NULL for a stale event, and for one of a process that is no server's child. */
static struct table_entry *entry_of(struct process_table *table, const struct event *event)
{
    struct table_entry *entry = process_table_find(table, event->pid);
    bool is_born = event->process_flags & PROCESS_BORN;
    int server;

    if (entry && (!is_born || event->since_ns <= entry->since_ns))
        return event->since_ns < entry->since_ns ? NULL : entry;
    if (entry)
        process_table_remove(table, entry);
    server = table->tree ? process_tree_handle_event(table->tree, event) : event->server;
    if (!is_born || server == NO_SERVER)
        return NULL;
    entry = process_table_add(table, event->pid, server, event->since_ns);
    entry->buffered = g_ptr_array_new_with_free_func(g_free);
    return entry;
}

static void on_brief_event(struct process_table *table, const struct poll_event *poll)
{
    const struct process_listener *listener = &table->options.listener;
    int server = poll->event.server;
    bool is_selected = poll->identity && (poll->event.process_flags & PROCESS_OWN_CLIENT ||
                                          process_table_selects(table, server, poll->identity));
    struct process_facts facts;

    if (is_selected)
        facts = process_table_facts(table, server, poll->identity, false);
    if (is_selected && !facts.helper_type)
        listener->saw_brief(listener->context, process_table_server(table, server));
    ledger_brief(table->ledger, poll, is_selected ? &facts : NULL);
}

/* Only the file tells a write that flushes WAL from one that does not. */
static void on_poll_event(struct process_table *table, const struct poll_event *poll)
{
    if (poll->has_moved && call_kind_of(poll->event.nr) == CALL_WRITE)
        ledger_read_file(table->ledger, poll->event.pid, (int)poll->event.args[0]);
    ledger_poll(table->ledger, poll);
    table->options.listener.polled(table->options.listener.context, poll);
}

static void on_event(void *context, const struct event *event)
{
    struct process_table *table = context;
    struct table_entry *entry;

    table->options.listener.before_event(table->options.listener.context, event->exit.time_ns);
    if (event->type == EVENT_BRIEF_POLL || event->type == EVENT_BRIEF_TOTALS) {
        on_brief_event(table, as_poll_event(event));
        return;
    }
    if (!(entry = entry_of(table, event)))
        return;
    if (entry->admission == PROCESS_ADMITTED && table->engine->ops->is_polled) {
        on_poll_event(table, as_poll_event(event));
    } else if (entry->admission == PROCESS_ADMITTED) {
        table->calls += event_calls(event);
        if (entry->needs_open_files && call_takes_fd(call_kind_of(event->nr))) {
            entry->needs_open_files = false;
            ledger_read_files(table->ledger, entry->pid);
        }
        if (!ledger_event(table->ledger, event))
            ledger_read_files(table->ledger, entry->pid);
    } else if (entry->admission == PROCESS_PENDING && event->type == EVENT_IDENTITY) {
        admit_or_reject(table, entry, event);
    } else if (entry->admission == PROCESS_PENDING) {
        buffer_event(table, entry, event);
    }
    if (event->type == EVENT_EXIT)
        process_table_remove(table, entry);
}

bool process_filter_poll(struct process_filter *filter, enum poll_depth depth, GError **error)
{
    struct engine *engine = filter->table.engine;

    process_scanner_adopt_poolers(&filter->scanner);
    filter->polled_ns = clock_now_ns();
    return engine->ops->poll(engine, depth, on_event, &filter->table, error);
}

uint64_t process_filter_polled_ns(const struct process_filter *filter)
{
    return filter->polled_ns;
}

void process_filter_probe(struct process_filter *filter, pid_t pid)
{
    poll_engine_probe(filter->table.engine, pid, on_event, &filter->table);
}

bool process_filter_describe(struct process_filter *filter, pid_t pid, int server,
                             const struct pg_identity *identity, struct process_facts *facts)
{
    struct process_table *table = &filter->table;
    const struct table_entry *entry = process_table_find(table, pid);
    bool is_admitted = entry && entry->admission == PROCESS_ADMITTED;

    if (server >= (int)table->options.servers->len)
        return false;
    *facts = process_table_facts(table, server, identity, is_admitted && entry->is_named);
    return is_admitted || process_table_selects(table, server, identity) ||
           ledger_has_brief(table->ledger, server, identity);
}

void process_filter_switch_to(struct process_filter *filter, struct engine *engine)
{
    struct process_table *table = &filter->table;

    table->engine = engine;
    for (guint i = 0; i < table->options.servers->len; i++)
        engine->ops->add_server(engine, process_table_server(table, (int)i), NULL);
    ledger_suspend(table->ledger);
    process_scanner_start_again(&filter->scanner);
}

void process_filter_rescan(struct process_filter *filter)
{
    process_scanner_rescan(&filter->scanner);
}

/* When only some system calls are traced, transactions and statements cannot be delimited. */
static void hide_transactions(struct pg_layout *layout)
{
    layout->next_xact_id = layout->block_state = layout->query_string = 0;
    layout->statement_start = layout->recv_pointer = layout->recv_length = 0;
}

static int on_server_found(void *context, pid_t postmaster)
{
    struct process_table *table = context;
    GPtrArray *servers = table->options.servers;
    g_autoptr(GError) error = NULL;
    int number = selection_add_server(servers, postmaster, &error);

    if (number >= 0 && !table->options.sees_every_call)
        hide_transactions(&((struct server *)servers->pdata[number])->layout);
    if (number >= 0 && process_table_add_servers(table, &error))
        return number;
    if (process_check(postmaster, NULL))
        process_table_warn(table, "A server's processes have only their calls and times", error);
    return NO_SERVER;
}

struct process_filter *process_filter_new(const struct process_filter_options *options,
                                          struct engine *engine, struct ledger *ledger,
                                          GError **error)
{
    struct process_filter *filter = g_new0(struct process_filter, 1);
    struct process_table *table = filter->scanner.table = &filter->table;

    process_table_init(table, options, engine, ledger);
    filter->scanner.adopted = g_array_new(false, false, sizeof(pid_t));
    if (options->selection->follows)
        table->tree = process_tree_new(&(struct process_tree_options){
            engine, ledger, options->listener, on_server_found, table});
    if (options->selection->own_clients)
        filter->scanner.poolers = poolers_new(options->selection->named_port);
    if (process_table_add_servers(table, error) && process_scanner_start(&filter->scanner, error))
        return filter;
    process_filter_free(filter);
    return NULL;
}

void process_filter_free(struct process_filter *filter)
{
    if (!filter)
        return;
    poolers_free(filter->scanner.poolers);
    g_array_unref(filter->scanner.adopted);
    process_table_clear(&filter->table);
    g_free(filter);
}

bool process_filter_is_finished(const struct process_filter *filter)
{
    const struct process_table *table = &filter->table;

    if (selection_names_pids(table->options.selection))
        return table->named == 0;
    for (guint i = 0; !table->backends->len && i < table->options.servers->len; i++)
        if (process_check(process_table_server(table, (int)i)->postmaster, NULL))
            return false;
    return !table->backends->len;
}

bool process_filter_is_hurried(const struct process_filter *filter)
{
    return filter->scanner.poolers ? poolers_are_awaited(filter->scanner.poolers)
                                   : filter->table.tree && !filter->table.options.servers->len;
}

bool process_filter_is_pooled(const struct process_filter *filter)
{
    return filter->scanner.poolers && poolers_any_used(filter->scanner.poolers);
}

unsigned process_filter_count(const struct process_filter *filter)
{
    const struct process_table *table = &filter->table;

    return table->backends->len + (table->tree ? process_tree_subjects(table->tree) : 0);
}

const GArray *process_filter_backends(const struct process_filter *filter)
{
    return filter->table.backends;
}

uint64_t process_filter_take_calls(struct process_filter *filter)
{
    uint64_t calls = filter->table.calls;

    filter->table.calls = 0;
    return calls;
}
