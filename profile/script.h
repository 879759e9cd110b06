/*
 * Which statements a backend has taken up since its last call. The bytes that it received say so
 * exactly, pipelines included. Where those cannot be followed (TLS, or a statement prepared before
 * we came) its activity text names the latest one.
 */
#pragma once

#include "profile/books.h"
#include "profile/wire.h"

/* Messages in a row about one statement; or a Sync, with none. */
struct run {
    struct statement *statement;
    bool executes;      /* and does not merely parse, bind or describe it */
    bool ends_implicit; /* a transaction that is not a block ends after it */
};

struct script;

struct script *script_new(struct books *books);
void script_free(struct script *script);

/* The client sent `length` bytes, which are NULL if they could not be copied. */
void script_receive(struct script *script, const void *bytes, size_t length);

/* The backend's own text for its latest statement, raw. */
void script_set_activity(struct script *script, const char *text, size_t length);

/* One transaction has followed another, so an activity text that repeats is of a new execution. */
void script_expect_another(struct script *script);

/* Events were lost. */
void script_lose(struct script *script);

/*
 * The runs since the last time, as struct run, valid until the next call on `script`. `working` is
 * false for a backend that has been at rest, whose activity text is of a statement long over.
 */
const GArray *script_advance(struct script *script, size_t unread_bytes, bool working);

/* Whether the received bytes are being followed. */
bool script_is_exact(const struct script *script);
