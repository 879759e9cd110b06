/* Runs a bpf engine in short windows, between which none of its hooks is attached. */
#pragma once

#include "tracer/supervisor.h"

/* As bpf_engine_new, with smaller ring buffers. */
struct engine *bpf_engine_new_for_windows(GError **error);

/* Detaches the engine's hooks for good. It must not be polled after that. */
void bpf_engine_use_windows(struct engine *bpf);

/* Delivers the windows' events so far. Each process starts a window with an EVENT_IDENTITY. */
void bpf_engine_drain(struct engine *bpf, event_handler *handler, void *context);

/* Sets whether windows leave these out, along with any whose PIDs have the same low 16 bits. */
void bpf_engine_skip(struct engine *bpf, const pid_t *pids, size_t count, bool skips);
