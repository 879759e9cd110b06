/* Chooses a call's row from the call, its file and PostgreSQL's wait event. None alone is enough.
 */
#pragma once

#include "profile/descriptors.h"
#include "profile/row.h"

struct wait {
    const char *name; /* "IO:WALSync"; interned */
    enum row row;     /* ROW_NONE if the name says nothing */
    bool decides;     /* the row holds whatever the call; else only where the file is unknown */
    bool for_client;  /* ClientRead */
};

/* `name` is from server_wait_name. */
struct wait classify_wait(const char *name);

struct call_facts {
    const struct event *event;
    struct descriptor descriptor;
    const struct wait *wait; /* NULL for none */
    bool knows_waits;        /* so that none means none */
    bool making_segment;
    bool in_transaction;
};

enum row classify_call(const struct call_facts *call);
