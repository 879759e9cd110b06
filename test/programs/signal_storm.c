/*
 * Makes system calls under a storm of queued real-time signals, which the kernel neither merges nor
 * reorders: if one goes missing, a tracer swallowed it.
 *
 * Prints "ready", runs until SIGTERM, then prints one line of JSON. Exits with 0 if every signal
 * arrived once and in order and every call gave the right result.
 */
#include <errno.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#define BURST_SIGNALS 8

struct shared {
    atomic_int sent;
    atomic_long rounds;
    atomic_bool stop;
};

static struct shared *shared;
static volatile sig_atomic_t received, last_number, out_of_order;

static void on_storm(int signal_number, siginfo_t *info, void *context)
{
    (void)signal_number;
    (void)context;
    if (info->si_value.sival_int != last_number + 1)
        out_of_order++;
    last_number = info->si_value.sival_int;
    received++;
}

static void on_terminate(int signal_number)
{
    (void)signal_number;
    shared->stop = true;
}

/* Waits for a round of calls after each burst, or the receiver would never leave its handler. */
static void send_storm(pid_t receiver)
{
    while (!shared->stop && getppid() == receiver) {
        for (int i = 0; i < BURST_SIGNALS; i++)
            if (sigqueue(receiver, SIGRTMIN, (union sigval){.sival_int = shared->sent + 1}) == 0)
                shared->sent++;
        for (long seen = shared->rounds; seen == shared->rounds && !shared->stop;)
            usleep(20);
    }
}

/* A call that was skipped, failed or made twice puts the pipe out of step. */
static bool round_of_calls(const int pipe_fds[2], long round)
{
    long echo = -1;

    if (write(pipe_fds[1], &round, sizeof round) != sizeof round)
        return false;
    if (read(pipe_fds[0], &echo, sizeof echo) != sizeof echo || echo != round)
        return false;
    return usleep(20) == 0 || errno == EINTR;
}

static bool set_up(int pipe_fds[2])
{
    struct sigaction storm = {.sa_sigaction = on_storm, .sa_flags = SA_SIGINFO | SA_RESTART};
    struct sigaction terminate = {.sa_handler = on_terminate, .sa_flags = SA_RESTART};

    /* Under Yama a tracer that is not an ancestor needs leave. Without Yama this fails. */
    prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);
    shared = mmap(NULL, sizeof *shared, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    return shared != MAP_FAILED && pipe(pipe_fds) == 0 && sigaction(SIGRTMIN, &storm, NULL) == 0 &&
           sigaction(SIGTERM, &terminate, NULL) == 0;
}

int main(void)
{
    int pipe_fds[2];
    long wrong_rounds = 0;
    pid_t receiver = getpid();
    pid_t sender = set_up(pipe_fds) ? fork() : -1;

    if (sender < 0) {
        perror("signal_storm");
        return 2;
    }
    if (sender == 0) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        send_storm(receiver);
        _exit(0);
    }
    puts("ready");
    fflush(stdout);
    while (!shared->stop)
        wrong_rounds += !round_of_calls(pipe_fds, shared->rounds++);

    /* Whatever is still queued is delivered before this call returns. */
    waitpid(sender, NULL, 0);
    printf("{\"sent\": %d, \"received\": %d, \"out_of_order\": %d, \"rounds\": %ld, "
           "\"wrong_rounds\": %ld}\n",
           (int)shared->sent, received, out_of_order, (long)shared->rounds, wrong_rounds);
    return shared->sent != received || out_of_order || wrong_rounds;
}
