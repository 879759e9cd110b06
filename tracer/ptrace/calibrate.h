#pragma once

#include <stdint.h>

/*
 * The CPU time that one ptrace stop adds to a tracee on this machine, measured on a child of our
 * own in a few milliseconds. Zero where it cannot be measured.
 */
uint64_t calibrate_stop_cpu_ns(void);
