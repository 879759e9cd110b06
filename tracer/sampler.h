/*
 * CPU samples of chosen processes, from perf_event_open, unwound and named when they are drained.
 * The sampled process pays for a timer interrupt and a copy of its stack, and of a backend's
 * running statements.
 */
#pragma once

#include <stdint.h>
#include <sys/types.h>

#include "base/error.h"

#define SAMPLER_DEFAULT_HZ 199
#define SAMPLER_POLLED_HZ 19 /* the default where backends are polled */
#define SAMPLER_MAX_HZ 5000
#define SAMPLER_MAX_CALLS 192 /* the user frames of one stack */

/*
 * One function. Frames are shared, so equal ones have equal addresses; the sampler owns them. Both
 * strings are printable UTF-8 of at most 200 bytes, without ';'. Where not even a function's start
 * is known, the name is the module's: "[jit]", "[kernel]", or "[unknown]" for unmapped code.
 */
struct frame {
    const char *name;   /* "ExecInsert"; "postgres+0x1234", by where it starts, if not `named` */
    const char *module; /* the path of its file, "[kernel]", "[vdso]", or "[jit]" if anonymous */
    bool named;
    bool kernel;
};

struct call_frame;
struct context_layout;
struct tick_copy;

/* What a sample holds of the process's memory. The pointers are valid during the callback. */
struct sample_memory {
    const uint64_t *registers; /* the general ones; NULL for a process that has none left */
    unsigned register_count;
    uint64_t stack_address;
    const uint8_t *stack;
    size_t stack_bytes;
    const struct call_frame *calls; /* where the user frames are, innermost first */
    unsigned call_count;
    const struct tick_copy *copy; /* NULL if none was made: see tracer/tick_copy.h */
};

/* The system call that a sample is in, as far as the names of its kernel frames show. */
struct sampled_call {
    bool is_known;     /* else kernel frames are not sampled, or not named */
    int nr;            /* NO_CALL for none */
    uint64_t argument; /* its first */
};

struct sample {
    pid_t pid;
    uint64_t time_ns;
    unsigned depth;                    /* at least 1 */
    const struct frame *const *frames; /* innermost first; valid during the callback */
    struct sample_memory memory;
    struct sampled_call call;
};

/* What the hardware counted. */
struct cpu_counts {
    uint64_t cycles, instructions;
};

struct sampler;
typedef void sample_handler(void *context, const struct sample *sample);

/* Fails, naming the missing permission and the fix, where the kernel refuses to sample at all. */
struct sampler *sampler_new(unsigned hz, GError **error);
void sampler_free(struct sampler *sampler);

/* Forgets every process and stops the clocks. Frames stay valid. */
void sampler_stop(struct sampler *sampler);

/* Reads the kernel's symbols now, which would otherwise hold up the first drain for 0.1 s. */
void sampler_prepare(struct sampler *sampler);

/* The CPU time that one sample stands for. */
uint64_t sampler_period_ns(const struct sampler *sampler);

/* Why time in the kernel is not sampled or not named, with the fix; NULL where it is both. */
const char *sampler_kernel_note(const struct sampler *sampler);

/* A process that has gone or is watched already is no error. Forget a PID before its reuse. */
bool sampler_watch(struct sampler *sampler, pid_t pid, GError **error);

/* As sampler_watch, and each tick also copies the memory of its running statements, if it can. */
bool sampler_watch_backend(struct sampler *sampler, pid_t pid, const struct context_layout *layout,
                           GError **error);

/* Whether it can, which takes BPF. */
bool sampler_makes_copies(const struct sampler *sampler);

/* Until then, ticks copy only the statement's text. */
void sampler_defer_copies(struct sampler *sampler, uint64_t until_ns);

/* Drops samples that were not drained. An unknown PID is ignored. */
void sampler_forget(struct sampler *sampler, pid_t pid);

/*
 * Hands over every sample so far, each process's in order, even if it has ended. Call it at least
 * every 20 ms at the default rate. The handler must not watch or forget.
 */
void sampler_drain(struct sampler *sampler, sample_handler *handler, void *context);

/*
 * Unwinds a watched process that is asleep at `ip`, of which only the stack is known. Fills
 * `calls`, which has room for SAMPLER_MAX_CALLS, and returns how many.
 */
unsigned sampler_unwind_sleeper(struct sampler *sampler, pid_t pid, uint64_t ip,
                                const struct sample_memory *memory, struct call_frame *calls);

/* Samples that found their ring full or were throttled by the kernel, as of the last drain. */
uint64_t sampler_lost(const struct sampler *sampler);

/* Estimated totals over all processes. False where there is no PMU. */
bool sampler_counts(struct sampler *sampler, struct cpu_counts *counts);

/*
 * The Debian package that would name the functions of a frame's `module`; NULL if none is known or
 * the module has its symbols already. It searches dpkg's database, so ask once. Caller frees.
 */
char *sampler_symbol_package(struct sampler *sampler, const char *module);
