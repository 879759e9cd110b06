/*
 * Finds variables that a server does not export, by watching what its exported functions read and
 * write. That needs no symbol table and no knowledge of the compiler or the instruction set.
 * Private to attach/.
 */
#pragma once

#include "attach/binary.h"

enum static_variable {
    STATIC_NEXT_XACT_ID,
    STATIC_BLOCK_STATE,
    STATIC_STATEMENT_START,
    STATIC_RECV_POINTER,
    STATIC_RECV_LENGTH,
    STATIC_STATUS_ENTRY,
    STATIC_COUNT,
};

/*
 * Gives the linker's address of each, or zero where the experiment has no unique answer. Fails as
 * sandbox_run does, keeping what was found.
 */
bool statics_find(const struct binary *binary, guint64 addresses[STATIC_COUNT], GError **error);
