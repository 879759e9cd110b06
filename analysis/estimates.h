/* Says which figures of a polled recording are estimates, and how far they may be off. */
#pragma once

#include "recording/recording.h"

bool is_estimated(const struct recording *recording);

/* False if it was only polled, so that calls, executions and latency are unknown, and not zero. */
bool counts_calls(const struct recording *recording);

/* The share of its time in which every call was seen. */
double traced_share(const struct recording *recording);

/* The share of its time in which it was polled. */
double polled_share(const struct run_facts *facts);

/* Half the width of a 95% interval, from the number of polls. Zero where nothing is estimated. */
double share_error(const struct recording *recording, enum row row);
double largest_share_error(const struct recording *recording);

/*
 * The same for a count of something that happens about once a transaction, as a fraction of it. It
 * assumes random arrivals, so a uniform load does better. NaN if no transaction was traced.
 */
double count_error(const struct recording *recording);

/* The same for the median latency, from its spread over the intervals. NaN if they are too few. */
double latency_error(const struct recording *recording);

/* A paragraph for the head of a report; NULL if nothing is estimated. Caller frees. */
char *describe_estimates(const struct recording *recording);
