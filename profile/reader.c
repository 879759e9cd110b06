/* Reads a recording's tables into a struct recording. */
#include "profile/recording.h"

#include <errno.h>
#include <jansson.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "profile/tally_store.h"

#define EACH_ROW(row, recording, sql)                                                              \
    for (sqlite3_stmt * (row); ((row) = database_next((recording)->database, sql));)

static struct sheet *sheet_in(const struct recording *recording, sqlite3_stmt *row, int column)
{
    return g_hash_table_lookup(recording->sheets,
                               GSIZE_TO_POINTER(sqlite3_column_int64(row, column)));
}

static const struct sheet *named_sheet_in(const struct recording *recording, sqlite3_stmt *row,
                                          int column)
{
    const struct sheet *sheet = sheet_in(recording, row, column);

    return sheet && sheet->name ? sheet : NULL;
}

static struct tally *find_tally(void *context, int64_t scope)
{
    struct sheet *sheet =
        g_hash_table_lookup(((struct recording *)context)->sheets, GSIZE_TO_POINTER(scope));

    return sheet ? &sheet->tally : NULL;
}

static int64_t column_known(sqlite3_stmt *row, int column)
{
    return sqlite3_column_type(row, column) == SQLITE_NULL ? UNKNOWN
                                                           : (int64_t)column_count(row, column);
}

/* A query with a list of columns in it, which lasts as the statement cache needs it to. */
static const char *with_columns(const char *before, const char *columns, const char *after)
{
    g_autofree char *sql = g_strconcat(before, columns, after, NULL);

    return g_intern_string(sql);
}

static void read_facts(struct recording *recording)
{
    EACH_ROW (row, recording, "SELECT name, value FROM facts") {
        const struct fact_field *field = fact_fields;

        while (field->name && g_strcmp0(field->name, column_text(row, 0)) != 0)
            field++;
        if (field->name && field->is_text) {
            char **text = G_STRUCT_MEMBER_P(&recording->facts, field->offset);

            g_free(*text);
            *text = g_strdup(column_text(row, 1));
        } else if (field->name) {
            G_STRUCT_MEMBER(int64_t, &recording->facts, field->offset) = column_known(row, 1);
        }
    }
}

static void read_pairs(struct recording *recording, const char *sql, GHashTable *pairs)
{
    EACH_ROW (row, recording, sql)
        if (column_text(row, 0) && column_text(row, 1))
            g_hash_table_insert(pairs, (void *)column_text(row, 0), (void *)column_text(row, 1));
}

static void read_scopes(struct recording *recording)
{
    enum {
        FIXED = 7
    };
    const char *sql = with_columns("SELECT id, type, name, start_ns, end_ns, max_ns, histogram, ",
                                   schema_counter_columns(), " FROM scopes ORDER BY start_ns, id");

    EACH_ROW (row, recording, sql) {
        struct sheet *sheet =
            recording_add_sheet(recording, sqlite3_column_int64(row, 0), column_text(row, 1));

        if (!sheet)
            continue;
        sheet->name = column_text(row, 2);
        sheet->start_ns = column_count(row, 3);
        sheet->end_ns = MAX(column_count(row, 4), sheet->start_ns);
        schema_decode_histogram((const char *)sqlite3_column_text(row, 6), column_count(row, 5),
                                &sheet->tally.latency);
        for (enum counter counter = 0; counter < COUNTER_COUNT; counter++)
            sheet->tally.counts[counter] = column_count(row, FIXED + (int)counter);
    }
}

static void read_scope_details(struct recording *recording)
{
    struct sheet *sheet;

    EACH_ROW (row, recording, "SELECT scope, pid, database, user, application FROM backends") {
        if (!(sheet = sheet_in(recording, row, 0)))
            continue;
        sheet->pid = (int64_t)column_count(row, 1);
        sheet->database = column_text(row, 2);
        sheet->user = column_text(row, 3);
        sheet->application = column_text(row, 4);
    }
    EACH_ROW (row, recording,
              "SELECT scope, busy_ns, throttled_ns, client_cpu_ns, client_thread_cpu_ns, "
              "client_thread_queue_ns FROM machine")
        if ((sheet = sheet_in(recording, row, 0)))
            sheet->load = (struct machine_load){column_known(row, 1), column_known(row, 2),
                                                column_known(row, 3), column_known(row, 4),
                                                column_known(row, 5)};
    EACH_ROW (row, recording,
              "SELECT scope, statement FROM kind_statements ORDER BY scope, position")
        if ((sheet = sheet_in(recording, row, 0)) && named_sheet_in(recording, row, 1))
            g_ptr_array_add(sheet->statements, sheet_in(recording, row, 1));
}

static void name_kind(void *data, void *unused G_GNUC_UNUSED)
{
    struct sheet *kind = data;
    g_autoptr(GString) name = g_string_new(NULL);

    for (guint i = 0; i < kind->statements->len; i++)
        g_string_append_printf(name, "%s%s", i ? "; " : "", SHEET_AT(kind->statements, i)->name);
    if (!kind->name)
        kind->name = g_intern_string(name->len ? name->str : "<no statement run>");
}

static void read_stacks(struct recording *recording)
{
    EACH_ROW (row, recording, "SELECT id, name, module, named, kernel FROM frames") {
        struct frame frame = {column_text(row, 1), column_text(row, 2), sqlite3_column_int(row, 3),
                              sqlite3_column_int(row, 4)};

        if (frame.name && frame.module)
            g_hash_table_insert(recording->frames, GSIZE_TO_POINTER(sqlite3_column_int64(row, 0)),
                                g_memdup2(&frame, sizeof frame));
    }
    EACH_ROW (row, recording,
              "SELECT scope, phase, samples, frames FROM samples JOIN stacks ON id = stack") {
        struct sampled_stack stack = {named_sheet_in(recording, row, 0), column_text(row, 1),
                                      g_ptr_array_new(), column_count(row, 2)};
        json_t *ids = json_loads((const char *)sqlite3_column_text(row, 3), 0, NULL);

        for (size_t i = 0; i < json_array_size(ids); i++) {
            void *frame = g_hash_table_lookup(
                recording->frames, GSIZE_TO_POINTER(json_integer_value(json_array_get(ids, i))));

            if (frame)
                g_ptr_array_add(stack.frames, frame);
        }
        json_decref(ids);
        if (stack.statement && stack.phase && stack.frames->len)
            g_array_append_val(recording->stacks, stack);
        else
            g_ptr_array_unref(stack.frames);
    }
}

#define TRANSACTION_COLUMNS                                                                        \
    "SELECT pid, aborted, kind, start_ns, latency_ns, calls, wal_bytes, samples, "

static struct recorded_transaction transaction_in(const struct recording *recording,
                                                  sqlite3_stmt *row)
{
    enum {
        FIXED = 8
    };
    struct recorded_transaction transaction = {
        .pid = (int64_t)column_count(row, 0),
        .aborted = (int)MIN(column_known(row, 1), 1),
        .kind = named_sheet_in(recording, row, 2),
        .start_ns = column_count(row, 3),
        .latency_ns = column_count(row, 4),
        .calls = column_count(row, 5),
        .wal_bytes = column_count(row, 6),
        .samples = column_count(row, 7),
    };

    for (enum row each = 0; each < ROW_COUNT; each++)
        transaction.row_ns[each] = column_count(row, FIXED + (int)each);
    return transaction;
}

static void read_slowest(struct recording *recording)
{
    GArray *slowest = recording->slowest;
    const char *sql =
        with_columns(TRANSACTION_COLUMNS, schema_row_columns(), " FROM slowest ORDER BY id");

    EACH_ROW (row, recording, sql) {
        struct recorded_transaction transaction = transaction_in(recording, row);

        transaction.steps = g_array_new(false, false, sizeof(struct recorded_step));
        g_array_append_val(slowest, transaction);
    }
    EACH_ROW (row, recording,
              "SELECT slowest, offset_ns, ns, statement, call, file, wait, row FROM steps "
              "ORDER BY slowest, position") {
        uint64_t rank = column_count(row, 0);
        struct recorded_step step = {
            column_count(row, 1),          column_count(row, 2), named_sheet_in(recording, row, 3),
            column_text(row, 4),           column_text(row, 5),  column_text(row, 6),
            row_named(column_text(row, 7))};

        if (rank >= 1 && rank <= slowest->len && (step.statement || step.call))
            g_array_append_val(g_array_index(slowest, struct recorded_transaction, rank - 1).steps,
                               step);
    }
}

bool recording_each_transaction(const struct recording *recording, transaction_handler *handler,
                                void *context, GError **error)
{
    const char *sql =
        with_columns(TRANSACTION_COLUMNS, schema_row_columns(), " FROM transactions ORDER BY id");

    EACH_ROW (row, recording, sql) {
        struct recorded_transaction transaction = transaction_in(recording, row);

        handler(context, &transaction);
    }
    return !recording->database->failure ||
           failed(error, "the recording is damaged: %s", recording->database->failure);
}

static void read_small_tables(struct recording *recording)
{
    read_facts(recording);
    read_pairs(recording, "SELECT name, value FROM settings", recording->settings);
    read_pairs(recording, "SELECT path, name FROM relations", recording->relations);
    read_pairs(recording, "SELECT module, package FROM symbol_packages",
               recording->symbol_packages);
    EACH_ROW (row, recording, "SELECT text FROM notes WHERE text IS NOT NULL ORDER BY rowid")
        g_ptr_array_add(recording->notes, (void *)column_text(row, 0));
    EACH_ROW (row, recording,
              "SELECT name = 'flush_ns', max, histogram FROM distributions "
              "WHERE name IN ('flush_ns', 'commits_per_flush')")
        schema_decode_histogram((const char *)sqlite3_column_text(row, 2), column_count(row, 1),
                                sqlite3_column_int(row, 0) ? &recording->flush_ns
                                                           : &recording->commits_per_flush);
}

static int busiest_first(const void *left, const void *right)
{
    uint64_t a = tally_busy_ns(&(*(const struct sheet *const *)left)->tally);
    uint64_t b = tally_busy_ns(&(*(const struct sheet *const *)right)->tally);

    return (a < b) - (a > b);
}

static void rank(GPtrArray *sheets)
{
    for (guint i = sheets->len; i-- > 0;)
        if (!SHEET_AT(sheets, i)->name || !tally_total_ns(&SHEET_AT(sheets, i)->tally))
            g_ptr_array_remove_index(sheets, i);
    g_ptr_array_sort(sheets, busiest_first);
}

static void sort_items(void *id G_GNUC_UNUSED, void *sheet, void *unused G_GNUC_UNUSED)
{
    for (enum item_type type = 0; type < ITEM_TYPE_COUNT; type++)
        tally_sort(&((struct sheet *)sheet)->tally, type);
}

/* A command can go on after its last backend has left. That is no part of the measurement. */
static void trim_intervals(struct recording *recording)
{
    GPtrArray *intervals = recording->intervals;
    uint64_t end_ns = MAX(recording->facts.duration_ns, 0);
    struct sheet *last;

    while (intervals->len && !tally_total_ns(&SHEET_AT(intervals, intervals->len - 1)->tally))
        g_ptr_array_remove_index(intervals, intervals->len - 1);
    if (intervals->len) {
        last = intervals->pdata[intervals->len - 1];
        last->end_ns = CLAMP(end_ns, last->start_ns, last->end_ns);
    }
}

static int64_t read_pragma(struct database *database, const char *sql)
{
    int64_t value = 0;

    for (sqlite3_stmt *row; (row = database_next(database, sql));)
        value = sqlite3_column_int64(row, 0);
    return value;
}

static bool check_format(struct database *database, const char *name, GError **error)
{
    int64_t application = read_pragma(database, "PRAGMA application_id");
    int64_t version = read_pragma(database, "PRAGMA user_version");

    if (database->failure_code == SQLITE_BUSY && database->failure)
        return failed(error, "%s is locked by a program that is writing to it; try again", name);
    if (database->failure && database->failure_code != SQLITE_NOTADB)
        return failed(error, "cannot read %s: %s; if it is a copy, copy it again, whole", name,
                      database->failure);
    if (application != RECORDING_APPLICATION_ID || version < 1)
        return failed(error,
                      "%s is not a pgtxprof recording; make one with attach, run or demo "
                      "and -o FILE",
                      name);
    if (version > RECORDING_FORMAT_VERSION)
        return failed(error,
                      "%s has format version %" G_GINT64_FORMAT ", and this pgtxprof reads up to "
                      "%d; read it with a newer one",
                      name, version, RECORDING_FORMAT_VERSION);
    return true;
}

struct recording *recording_read(struct database *database, const char *name, bool every_item,
                                 GError **error)
{
    struct recording *recording;

    if (!check_format(database, name, error))
        return NULL;
    recording = recording_new();
    recording->database = database;
    database_script(database, "SAVEPOINT reading"); /* the run may still be writing */
    read_small_tables(recording);
    read_scopes(recording);
    read_scope_details(recording);
    tally_load_all(database, find_tally, recording, every_item);
    g_ptr_array_foreach(recording->kinds, name_kind, NULL);
    read_stacks(recording);
    read_slowest(recording);
    database_script(database, "RELEASE reading");
    if (database->failure || !recording->total || !recording->facts.engine) {
        set_error(error, "%s is a damaged recording (%s); if it is a copy, copy it again, whole",
                  name, database->failure ? database->failure : "it has no totals");
        recording_free(recording);
        return NULL;
    }
    g_hash_table_foreach(recording->sheets, sort_items, NULL);
    rank(recording->statements);
    rank(recording->kinds);
    rank(recording->helpers);
    trim_intervals(recording);
    return recording;
}

struct recording *recording_open(const char *path, bool every_item, GError **error)
{
    struct database *database;
    struct recording *recording;
    struct stat file;

    if (stat(path, &file) < 0 || access(path, R_OK) < 0) {
        set_error(error, "cannot open %s: %s; %s", path, g_strerror(errno),
                  errno == EACCES ? "a recording is private to the user who made it, so use sudo"
                                  : "give the file that -o named");
        return NULL;
    }
    if (!S_ISREG(file.st_mode)) {
        set_error(error, "%s is %s, not a pgtxprof recording; give the file that -o named", path,
                  S_ISDIR(file.st_mode) ? "a directory" : "a pipe or a device");
        return NULL;
    }
    /* Opened for writing where that is allowed, so that SQLite can undo a commit cut short. */
    database = database_open(path);
    database_script(database, "PRAGMA query_only = ON");
    recording = recording_read(database, path, every_item, error);
    if (recording)
        recording->owns_database = true;
    else
        database_free(database);
    return recording;
}
