/* Lengths of time, as people type them. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* "10", "2.5s", "500 ms", "5m", "1H". Seconds if there is no unit. Above zero, and up to a year. */
bool duration_parse(const char *text, uint64_t *ns);
