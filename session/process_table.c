#include "session/process_table.h"

#include "attach/open_files.h"
#include "attach/process.h"
#include "attach/relcache.h"
#include "base/clock.h"
#include "base/proc_path.h"
#include "session/process_tree.h"

/* Longer than events of a process can still arrive after the engine has stopped tracing it. */
#define REMEMBER_IGNORED_NS (5 * NS_PER_S)

struct inherited_file {
    int fd, flags;
    char *path;
};

static void free_entry(void *data)
{
    struct table_entry *entry = data;

    g_clear_pointer(&entry->buffered, g_ptr_array_unref);
    g_free(entry);
}

void process_table_init(struct process_table *table, const struct process_filter_options *options,
                        struct engine *engine, struct ledger *ledger)
{
    *table = (struct process_table){
        .options = *options,
        .engine = engine,
        .ledger = ledger,
        .entries = g_hash_table_new_full(NULL, NULL, NULL, free_entry),
        .backends = g_array_new(false, false, sizeof(struct watched_backend)),
        .inherited = g_ptr_array_new_with_free_func((GDestroyNotify)g_array_unref),
    };
}

void process_table_clear(struct process_table *table)
{
    process_tree_free(table->tree);
    g_hash_table_destroy(table->entries);
    g_array_unref(table->backends);
    g_ptr_array_unref(table->inherited);
}

static void inherit_file(void *files, int fd, const char *path, int flags)
{
    g_array_append_vals(files, &(struct inherited_file){fd, flags, g_strdup(path)}, 1);
}

static void clear_inherited(void *file)
{
    g_free(((struct inherited_file *)file)->path);
}

bool process_table_add_servers(struct process_table *table, GError **error)
{
    for (guint i = table->inherited->len; i < table->options.servers->len; i++) {
        const struct server *server = process_table_server(table, (int)i);
        GArray *files = g_array_new(false, false, sizeof(struct inherited_file));

        g_array_set_clear_func(files, clear_inherited);
        g_ptr_array_add(table->inherited, files);
        open_files_list(server->postmaster, inherit_file, files);
        if (table->engine->ops->add_server(table->engine, server, error) < 0)
            return false;
    }
    return true;
}

struct table_entry *process_table_find(struct process_table *table, pid_t pid)
{
    if (!table->latest || table->latest->pid != pid)
        table->latest = g_hash_table_lookup(table->entries, GINT_TO_POINTER(pid));
    return table->latest;
}

void process_table_remove(struct process_table *table, struct table_entry *entry)
{
    for (guint i = 0; entry->is_backend && i < table->backends->len; i++) {
        if (g_array_index(table->backends, struct watched_backend, i).pid == entry->pid) {
            g_array_remove_index_fast(table->backends, i);
            table->options.listener.left(table->options.listener.context, entry->pid);
            break;
        }
    }
    if (entry->is_background && !entry->is_backend)
        table->options.listener.left(table->options.listener.context, entry->pid);
    table->named -= entry->is_named;
    table->latest = NULL;
    ledger_remove(table->ledger, entry->pid);
    g_hash_table_remove(table->entries, GINT_TO_POINTER(entry->pid));
}

struct table_entry *process_table_add(struct process_table *table, pid_t pid, int server,
                                      uint64_t since_ns)
{
    struct table_entry *entry = process_table_find(table, pid);

    if (entry)
        process_table_remove(table, entry);
    entry = g_new(struct table_entry, 1);
    *entry = (struct table_entry){.pid = pid, .server = server, .since_ns = since_ns};
    g_hash_table_insert(table->entries, GINT_TO_POINTER(pid), entry);
    return entry;
}

static gboolean has_expired(void *pid G_GNUC_UNUSED, void *data, void *now_ns)
{
    const struct table_entry *entry = data;

    return entry->admission == PROCESS_IGNORED &&
           entry->ignored_ns + REMEMBER_IGNORED_NS < *(uint64_t *)now_ns;
}

void process_table_expire(struct process_table *table)
{
    uint64_t now_ns = clock_now_ns();

    table->latest = NULL;
    g_hash_table_foreach_remove(table->entries, has_expired, &now_ns);
}

static bool has_inner_pid(const struct process_table *table, const struct server *server,
                          pid_t inner_pid)
{
    for (guint i = 0; i < table->backends->len; i++) {
        const struct watched_backend *backend =
            &g_array_index(table->backends, struct watched_backend, i);

        if (backend->server == server && backend->inner_pid == inner_pid)
            return true;
    }
    return false;
}

bool process_table_selects(const struct process_table *table, int server,
                           const struct pg_identity *identity)
{
    pid_t leader = server_leader_of(identity);

    if (table->tree)
        return true;
    if (server_is_client_backend(process_table_server(table, server), identity))
        return selection_matches(table->options.selection, identity);
    return table->options.with_helpers &&
           (!leader || table->options.selection->all ||
            has_inner_pid(table, process_table_server(table, server), leader));
}

static const char *name_wait(const void *server, uint32_t wait_event)
{
    return server_wait_name(server, wait_event);
}

static bool describe_relation(const void *server, pid_t pid, uint32_t oid, struct pg_relation *out)
{
    return relcache_lookup(server, pid, oid, out);
}

/* A server that was opened at its exec had not yet changed to its data directory. */
static void find_data_dir(struct server *server)
{
    g_autofree char *link = proc_path(server->postmaster, "cwd");
    char *found = *server->data_dir ? NULL : g_file_read_link(link, NULL);

    if (found) {
        g_free(server->data_dir);
        server->data_dir = found;
    }
}

static void replay(struct process_table *table, struct table_entry *entry)
{
    const GArray *inherited = table->inherited->pdata[entry->server];
    g_autoptr(GPtrArray) events = g_steal_pointer(&entry->buffered);

    for (guint i = 0; i < inherited->len; i++) {
        const struct inherited_file *file = &g_array_index(inherited, struct inherited_file, i);

        ledger_set_file(table->ledger, entry->pid, file->fd, file->path, file->flags);
    }
    for (guint i = 0; i < events->len; i++)
        ledger_event(table->ledger, events->pdata[i]);
    if (entry->is_backend && events->len &&
        ((const struct event *)events->pdata[events->len - 1])->server == NO_SERVER)
        process_table_note(
            table, "A client connected in the moment that it took to recognise the new server. "
                   "Its first transactions are not counted, and their time is in connect.");
}

struct process_facts process_table_facts(const struct process_table *table, int index,
                                         const struct pg_identity *identity, bool is_named)
{
    const struct server *server = process_table_server(table, index);
    /* A helper process that is named by its PID is the subject, and gets a budget. */
    bool is_backend = is_named || server_is_client_backend(server, identity);

    return (struct process_facts){
        .helper_type = is_backend ? NULL : server_process_type(server, identity),
        .identity = identity,
        .knows_waits = server->layout.wait_event_base != 0,
        .wait_name = name_wait,
        .describe_relation = describe_relation,
        .server = server,
        .counts_page_writes = server->layout.work.writes_each_page,
        .is_polled = table->engine->ops->is_polled,
    };
}

static const char *background_type(const struct process_table *table,
                                   const struct table_entry *entry,
                                   const struct pg_identity *identity)
{
    static const char *const types[] = {STARTUP_PROCESS, APPLY_WORKER, AUTOVACUUM_WORKER, NULL};
    const char *type = server_process_type(process_table_server(table, entry->server), identity);

    return (entry->is_named || table->options.selection->all) && g_strv_contains(types, type)
               ? type
               : NULL;
}

void process_table_admit(struct process_table *table, struct table_entry *entry,
                         const struct pg_identity *identity)
{
    const struct server *server = process_table_server(table, entry->server);
    struct watched_backend backend = {
        entry->pid, server->is_nested ? process_inner_pid(entry->pid) : entry->pid, server,
        background_type(table, entry, identity)};
    struct process_facts facts =
        process_table_facts(table, entry->server, identity, entry->is_named);
    bool is_backend = !facts.helper_type;

    entry->admission = PROCESS_ADMITTED;
    entry->is_backend = is_backend;
    if (is_backend && table->tree) {
        find_data_dir(table->options.servers->pdata[entry->server]);
        process_tree_demote(table->tree);
    }
    ledger_add(table->ledger, entry->pid, &facts);
    if (is_backend) {
        g_array_append_val(table->backends, backend);
        table->options.listener.joined(table->options.listener.context, &backend);
    }
    entry->is_background = backend.background_type && table->options.listener.joined_background;
    if (entry->is_background)
        table->options.listener.joined_background(table->options.listener.context, &backend);
    if (entry->buffered)
        replay(table, entry);
}

void process_table_ignore(struct table_entry *entry)
{
    entry->admission = PROCESS_IGNORED;
    entry->ignored_ns = clock_now_ns();
    g_clear_pointer(&entry->buffered, g_ptr_array_unref);
}

void process_table_note(const struct process_table *table, const char *sentence)
{
    table->options.listener.note(table->options.listener.context, sentence);
}

void process_table_warn(const struct process_table *table, const char *consequence,
                        const GError *error)
{
    table->options.listener.warn(table->options.listener.context, consequence, error);
}
