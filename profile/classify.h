/* Classifies a system call into a row, by the call, its file and PostgreSQL's wait event. */
#pragma once

#include "profile/descriptors.h"
#include "profile/row.h"

#define CLIENT_READ "Client:ClientRead"

struct wait {
    const char *name;  /* "IO:WALSync"; interned */
    enum row row;      /* ROW_NONE if the name says nothing */
    bool decides;      /* the row holds whatever the call; else only where the file is unknown */
    bool for_client;   /* ClientRead */
    bool idles_helper; /* a helper process is pacing itself or waiting for work */
};

/* `name` is from server_wait_name. */
struct wait classify_wait(const char *name);

/* The same, from a cache. NULL once that is full, which no real server makes it. */
const struct wait *classify_interned_wait(const char *name);

struct call_facts {
    const struct event *event;
    struct descriptor descriptor;
    const struct wait *wait; /* NULL for none */
    bool knows_waits;        /* so that none means none */
    bool making_segment;
    bool in_transaction;
};

enum row classify_call(const struct call_facts *call);

/* Whether a helper process that makes this call is in its main loop's wait or a pacing sleep. */
bool classify_helper_is_idle(const struct call_facts *call);
