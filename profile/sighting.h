/* Interprets one state of a polled process: its row, its wait and its statement. */
#pragma once

#include "profile/classify.h"
#include "profile/ledger.h"
#include "tracer/poll_event.h"

/*
 * Whether the server counts a moment as active time. It leaves out a message of the extended
 * protocol if another follows before the Sync.
 */
enum activity_class {
    ACTIVITY_IDLE,
    ACTIVITY_COUNTED,
    ACTIVITY_UNSURE,
    ACTIVITY_COUNT,
};

struct sighting {
    bool is_running;             /* or ready to run */
    enum row row;                /* for a running process, that of the call that it may be in */
    const char *detail;          /* as in struct span */
    struct statement *statement; /* its latest; NULL for a helper, and if that could not be read */
    uint64_t weight_ns;
    enum activity_class activity;
};

/* The mean length below which a poll disturbs the sleeps that it samples, by taking a CPU. */
#define SHORT_SLEEP_NS ((uint64_t)1000 * 1000)

/* Adds time asleep in its row and its wait. */
void sighting_add_sleep(const struct sighting *sighting, struct tally *tally, uint64_t ns);

/*
 * `descriptors` may be NULL. Returns false if the process woke or slept between the reads, so that
 * its call and its wait event do not belong together.
 */
bool sighting_of(struct aggregates *aggregates, const struct process_facts *facts,
                 struct descriptors *descriptors, const struct poll_event *poll,
                 struct sighting *sighting);

/*
 * Interprets a CPU sample, with a weight of one and no statement. `client_wait` is the latest
 * sighting of a wait for the client.
 */
struct sighting sighting_of_sample(const struct sample *sample, struct descriptors *descriptors,
                                   int client_fd, const struct sighting *client_wait);
