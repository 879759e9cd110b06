#include "profile/tally_store.h"

#include "base/text.h"
#include "profile/files.h"
#include "profile/schema.h"

#define MOST_IN_A_COLUMN ((int64_t)1 << 58)

static void store_head(struct database *database, const struct scope_head *head,
                       const struct tally *tally)
{
    enum {
        FIXED = 9
    };
    g_autofree char *histogram = schema_encode_histogram(&tally->latency);
    struct value values[FIXED + COUNTER_COUNT] = {
        INT(head->id),
        TEXT(head->type),
        TEXT(head->name),
        INT(head->start_ns),
        INT(head->end_ns),
        histogram ? INT(histogram_percentile(&tally->latency, 0.5)) : TEXT(NULL),
        histogram ? INT(histogram_percentile(&tally->latency, 0.99)) : TEXT(NULL),
        histogram ? INT(tally->latency.max) : TEXT(NULL),
        TEXT(histogram),
    };

    for (enum counter counter = 0; counter < COUNTER_COUNT; counter++)
        values[FIXED + counter] = INT(tally->counts[counter]);
    database_insert_values(database, "scopes", values, G_N_ELEMENTS(values));
}

static void store_calls(struct database *database, int64_t scope, const struct tally *tally)
{
    ITEMS_FOREACH (call, tally, ITEM_CALL) {
        g_autofree char *histogram = schema_encode_histogram(&call->durations);

        database_insert(database, "calls", INT(scope), TEXT(call->name), INT(call->count),
                        INT(call->errors), INT(call->bytes), INT(call->ns),
                        histogram ? INT(histogram_percentile(&call->durations, 0.5)) : TEXT(NULL),
                        histogram ? INT(histogram_percentile(&call->durations, 0.99)) : TEXT(NULL),
                        histogram ? INT(call->durations.max) : TEXT(NULL), TEXT(histogram));
    }
}

static void store_files(struct database *database, int64_t scope, const struct tally *tally,
                        bool every_file)
{
    struct tally sorted = {0}, kept = {0};
    unsigned rank = 0;

    ITEMS_FOREACH (file, tally, ITEM_FILE)
        item_merge(tally_item(&sorted, ITEM_FILE, file->name, file->group), file);
    tally_sort(&sorted, ITEM_FILE);
    ITEMS_FOREACH (file, &sorted, ITEM_FILE) {
        bool named = every_file || rank++ < MAX_FILES_A_SCOPE;

        item_merge(tally_item(&kept, ITEM_FILE,
                              named ? file->name : file_of_class(file->group)->name, file->group),
                   file);
    }
    ITEMS_FOREACH (file, &kept, ITEM_FILE)
        database_insert(database, "files", INT(scope), TEXT(file->name),
                        TEXT(file_class_name(file->group)), INT(file->count), INT(file->errors),
                        INT(file->bytes), INT(file->ns));
    tally_clear(&sorted);
    tally_clear(&kept);
}

static void store_bands(struct database *database, int64_t scope, const struct tally *tally)
{
    enum {
        FIXED = 3
    };

    for (unsigned i = 0; tally->bands && i < BAND_COUNT; i++) {
        const struct band *band = tally->bands[i];
        struct value values[FIXED + ROW_COUNT] = {INT(scope), INT(band_latency_ns(i))};

        if (!band)
            continue;
        values[2] = INT(band->transactions);
        for (enum row row = 0; row < ROW_COUNT; row++)
            values[FIXED + row] = INT(band->row_ns[row]);
        database_insert_values(database, "latency_bands", values, G_N_ELEMENTS(values));
    }
}

void tally_delete(struct database *database, int64_t scope)
{
    static const char *const deletes[] = {
        "DELETE FROM scopes WHERE id = ?",          "DELETE FROM budget WHERE scope = ?",
        "DELETE FROM calls WHERE scope = ?",        "DELETE FROM files WHERE scope = ?",
        "DELETE FROM waits WHERE scope = ?",        "DELETE FROM phases WHERE scope = ?",
        "DELETE FROM lock_holders WHERE scope = ?", "DELETE FROM latency_bands WHERE scope = ?",
    };

    for (size_t i = 0; i < G_N_ELEMENTS(deletes); i++)
        database_run(database, deletes[i], INT(scope));
}

void tally_store(struct database *database, const struct scope_head *head,
                 const struct tally *tally, bool every_file)
{
    int64_t scope = head->id;

    tally_delete(database, scope);
    store_head(database, head, tally);
    for (enum row row = 0; row < ROW_COUNT; row++)
        if (tally->row_ns[row])
            database_insert(database, "budget", INT(scope), TEXT(row_name(row)),
                            INT(tally->row_ns[row]), INT(tally->blocked_ns[row]));
    store_calls(database, scope, tally);
    store_files(database, scope, tally, every_file);
    ITEMS_FOREACH (wait, tally, ITEM_WAIT)
        if (wait->ns)
            database_insert(database, "waits", INT(scope), TEXT(wait->name),
                            TEXT(row_name(wait->group)), INT(wait->ns));
    ITEMS_FOREACH (phase, tally, ITEM_PHASE)
        database_insert(database, "phases", INT(scope), TEXT(phase->name), INT(phase->count));
    ITEMS_FOREACH (holder, tally, ITEM_HOLDER)
        database_insert(database, "lock_holders", INT(scope), TEXT(holder->name),
                        TEXT(row_name(holder->group)), INT(holder->count), INT(holder->ns));
    store_bands(database, scope, tally);
}

const char *column_text(sqlite3_stmt *row, int column)
{
    const char *text = (const char *)sqlite3_column_text(row, column);
    g_autofree char *printable = text ? text_printable(text) : NULL;

    return g_intern_string(printable);
}

uint64_t column_count(sqlite3_stmt *row, int column)
{
    return CLAMP(sqlite3_column_int64(row, column), 0, MOST_IN_A_COLUMN);
}

#define SUMMARY_ONLY                                                                               \
    " WHERE scope IN (SELECT id FROM scopes WHERE type NOT IN "                                    \
    "('interval', 'helper_interval', 'backend'))"
#define CALLS "SELECT scope, name, NULL, calls, errors, bytes, ns, max_ns, histogram FROM calls"
#define FILES "SELECT scope, path, class, calls, errors, bytes, ns, 0, NULL FROM files"
#define WAITS "SELECT scope, name, row, 0, 0, 0, ns, 0, NULL FROM waits"
#define PHASES "SELECT scope, name, NULL, samples, 0, 0, 0, 0, NULL FROM phases"
#define HOLDERS "SELECT scope, name, row, probes, 0, 0, ns, 0, NULL FROM lock_holders"

static const struct {
    const char *every, *summary;
} item_queries[ITEM_TYPE_COUNT] = {
    [ITEM_CALL] = {CALLS, CALLS SUMMARY_ONLY},
    [ITEM_FILE] = {FILES, FILES SUMMARY_ONLY},
    [ITEM_WAIT] = {WAITS, WAITS},
    [ITEM_PHASE] = {PHASES, PHASES SUMMARY_ONLY},
    [ITEM_HOLDER] = {HOLDERS, HOLDERS},
};

static void load_item(struct tally *tally, enum item_type type, sqlite3_stmt *row)
{
    const char *name = column_text(row, 1), *group_name = (const char *)sqlite3_column_text(row, 2);
    unsigned group = type == ITEM_FILE ? file_class_named(group_name) : row_named(group_name);
    struct item *item;

    if (!name || (type == ITEM_WAIT && group == ROW_NONE))
        return;
    item = tally_item(tally, type, name, type == ITEM_CALL || type == ITEM_PHASE ? 0 : group);
    item_merge(item, &(struct item){.count = column_count(row, 3),
                                    .errors = column_count(row, 4),
                                    .bytes = column_count(row, 5),
                                    .ns = column_count(row, 6)});
    schema_decode_histogram((const char *)sqlite3_column_text(row, 8), column_count(row, 7),
                            &item->durations);
}

static void load_bands(struct database *database, tally_finder *find, void *context)
{
    g_autofree char *text = g_strdup_printf(
        "SELECT scope, latency_ns, transactions, %s FROM latency_bands", schema_row_columns());
    const char *query = g_intern_string(text);

    for (sqlite3_stmt *found; (found = database_next(database, query));) {
        struct tally *tally = find(context, sqlite3_column_int64(found, 0));
        struct band *band = tally ? tally_band(tally, column_count(found, 1)) : NULL;

        if (!band)
            continue;
        band->transactions = column_count(found, 2);
        for (enum row row = 0; row < ROW_COUNT; row++)
            band->row_ns[row] = column_count(found, 3 + (int)row);
    }
}

void tally_load_all(struct database *database, tally_finder *find, void *context, bool every_item)
{
    sqlite3_stmt *found;
    struct tally *tally;

    while ((found = database_next(database, "SELECT scope, row, ns, blocked_ns FROM budget"))) {
        enum row row = row_named((const char *)sqlite3_column_text(found, 1));

        if (row != ROW_NONE && (tally = find(context, sqlite3_column_int64(found, 0)))) {
            tally->row_ns[row] = column_count(found, 2);
            tally->blocked_ns[row] = MIN(column_count(found, 3), tally->row_ns[row]);
        }
    }
    for (enum item_type type = 0; type < ITEM_TYPE_COUNT; type++)
        while ((found = database_next(database, every_item ? item_queries[type].every
                                                           : item_queries[type].summary)))
            if ((tally = find(context, sqlite3_column_int64(found, 0))))
                load_item(tally, type, found);
    load_bands(database, find, context);
}
