/*
 * A copy of the pg_stat_activity entries of many backends, made in one read. An entry counts
 * its changes, so the copy shows which of them have had no message, for less than a clock read
 * each.
 */
#pragma once

#include "attach/server.h"

/* Where a backend's entry is, and its count as last read. The address is zero if it does not count.
 */
struct status_mark {
    guint64 address;
    guint32 changes;
};

/* A zeroed one is empty. */
struct status_copy {
    guint64 first, last;
    unsigned entries;
    char *bytes;
};

/* Call for each entry, and then read. An entry has about 400 bytes, and there may be gaps. */
void status_copy_include(struct status_copy *copy, const struct status_mark *mark);
void status_copy_read(struct status_copy *copy, const struct server *server, size_t most_bytes);

/* Up to its st_state. NULL if it was not copied. */
const char *status_copy_entry(const struct status_copy *copy, const struct status_mark *mark);

/* False also where the entry was not copied. */
bool status_copy_is_unchanged(const struct status_copy *copy, const struct status_mark *mark);

void status_copy_clear(struct status_copy *copy);
