/* A tally's rows in a recording, both ways. */
#pragma once

#include "profile/database.h"
#include "profile/tally.h"

/* An interval or a backend names this many of its files, and adds up the rest by class. */
#define MAX_FILES_A_SCOPE 32

struct scope_head {
    int64_t id;
    const char *type, *name;
    int64_t start_ns, end_ns;
};

/* Replaces whatever the scope had. */
void tally_store(struct database *database, const struct scope_head *head,
                 const struct tally *tally, bool every_file);

void tally_delete(struct database *database, int64_t scope);

/* Finds the tally of a scope, or NULL for one that is not wanted. */
typedef struct tally *tally_finder(void *context, int64_t scope);

/*
 * Fills in budgets, items and bands. Names are interned. Without `every_item`, the calls and files
 * of intervals and backends, which are most of a long recording, are left out.
 */
void tally_load_all(struct database *database, tally_finder *find, void *context, bool every_item);

/* A text column, made printable and interned. NULL for NULL. */
const char *column_text(sqlite3_stmt *row, int column);

/* An integer column, within bounds that keep sums from overflowing. */
uint64_t column_count(sqlite3_stmt *row, int column);
