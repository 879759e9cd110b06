/*
 * trace_any bpf|ptrace PID: drives an engine on a process that need not be PostgreSQL. Prints
 * "watching" once attached, and runs until it is killed.
 */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "tracer/engine.h"

static void discard(void *context G_GNUC_UNUSED, const struct event *event G_GNUC_UNUSED)
{
}

int main(int argc, char **argv)
{
    const struct server unknown = {0};
    GError *error = NULL;
    struct engine *engine;

    if (argc != 3) {
        fputs("usage: trace_any bpf|ptrace PID\n", stderr);
        return 2;
    }
    engine = strcmp(argv[1], "bpf") == 0 ? bpf_engine_new(false, &error)
                                         : ptrace_engine_new(false, &error);
    if (engine && engine->ops->add_server(engine, &unknown, &error) == 0 &&
        engine->ops->watch(engine, 0, (pid_t)strtol(argv[2], NULL, 10), &error)) {
        puts("watching");
        fflush(stdout);
        while (engine->ops->poll(engine, POLL_QUIET, discard, NULL, &error))
            g_usleep(10000);
    }
    fprintf(stderr, "trace_any: %s\n", error ? error->message : "no such process");
    return 1;
}
