/* What server_open learns beyond struct server's public members. Private to attach/. */
#pragma once

#include "attach/offsets.h"
#include "attach/server.h"
#include "attach/vocabulary.h"

struct build {
    struct binary *binary;
    guint64 bias;
    struct vocabulary vocabulary;
    struct offsets offsets; /* zero where unknown, or where a live process contradicts the table */
    guint64 my_proc;        /* the address of MyProc */
    GMutex pids_lock;
    GHashTable *outer_pids; /* of a nested server: its PIDs to ours, as last seen */
};

/* The address of an exported variable in the live server; zero if there is none. */
static inline guint64 build_address(const struct build *build, const char *symbol)
{
    guint64 address = binary_symbol(build->binary, symbol);

    return address ? build->bias + address : 0;
}

/* Fills in the server's layout and its build's vocabulary and offsets, and adds to its gaps. */
void build_survey(struct server *server);

/* Zeroes the offsets that the server's live processes contradict, and adds to its gaps. */
void build_verify_offsets(struct server *server);
