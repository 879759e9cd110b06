/*
 * The sleeps of an identity's busy backends, pooled. In a crowd, each is polled about once a
 * period, and that is mostly at the period's end, with all the others. Its own polls then say next
 * to nothing.
 */
#pragma once

#include "profile/sleep_model.h"

struct crowd {
    struct sleep_model sleeps;
    uint64_t polled_ns; /* the start of the latest poll that read one of them */
};

/* A table of them, by the identity's id. */
GHashTable *crowds_new(void);

/* The first returns NULL if there is none, and the second makes one. */
struct crowd *crowds_find(GHashTable *crowds, const struct identity *identity);
struct crowd *crowds_add(GHashTable *crowds, const struct identity *identity);

/* Whether a backend's time between these two polls is its crowd's to divide. */
bool crowd_takes_span(const struct poll_event *before, const struct poll_event *poll);

/* Call it once every backend has been settled. */
void crowds_close_period(GHashTable *crowds);

/* Adds the statements that they refer to. */
void crowds_mark(GHashTable *crowds, GHashTable *in_use);
