/*
 * One process's part of the ledger under the poll engine. Private to ledger.c.
 *
 * Its counters divide its time exactly into running, queueing and sleeping. A sleep that spans two
 * polls is exact too. Only the division of the rest into rows and statements is estimated: see
 * profile/sleep_model.h and profile/running_model.h.
 */
#pragma once

#include "profile/account.h"
#include "profile/ledger.h"
#include "tracer/poll_event.h"

struct polled_process;

/*
 * `crowds` is as in profile/crowds.h, and must outlive it. `traced` is where tracing left the
 * backend, or NULL if it was not traced before.
 */
struct polled_process *polled_process_new(struct aggregates *aggregates, GHashTable *crowds,
                                          pid_t pid, const struct process_facts *facts,
                                          const struct handover *traced);
void polled_process_free(struct polled_process *process);

struct account *polled_process_account(struct polled_process *process);
void polled_process_set_file(struct polled_process *process, int fd, const char *path, int flags);
void polled_process_event(struct polled_process *process, const struct poll_event *poll);

/* `statement` is NULL if the sample did not show it. */
void polled_process_sample(struct polled_process *process, const struct sample *sample,
                           struct statement *statement);

void polled_process_close_period(struct polled_process *process);

/* Adds the statements and file names that it refers to. */
void polled_process_mark(const struct polled_process *process, GHashTable *in_use);
