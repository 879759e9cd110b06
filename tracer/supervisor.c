#include "tracer/supervisor.h"

#include <bpf/bpf.h>
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>

#include "base/clock.h"
#include "base/compat.h"
#include "base/confine.h"
#include "tracer/bpf/hooks.h"

#define MAX_WINDOW_NS NS_PER_S
#define MAX_SETTLE_NS (20 * NS_PER_MS)
#define STACK_TIMEOUT_MS 5

/* These are also the numbers of the supervisor's descriptors, which the programs follow. */
enum channel {
    CHANNEL_WINDOWS,
    CHANNEL_STACKS,
    CHANNEL_COUNT,
};

#define FIRST_PROGRAM_FD CHANNEL_COUNT

struct supervisor {
    int sockets[CHANNEL_COUNT];
    int pidfd;
};

/* A PID, with the descriptor of its stack if that could be opened. */
struct stack_message {
    pid_t pid;
    struct iovec data;
    struct msghdr header;
    _Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof(int))];
};

static void stack_message_init(struct stack_message *message, bool has_descriptor)
{
    message->data = (struct iovec){&message->pid, sizeof message->pid};
    message->header =
        (struct msghdr){.msg_iov = &message->data,
                        .msg_iovlen = 1,
                        .msg_control = message->control,
                        .msg_controllen = has_descriptor ? sizeof message->control : 0};
}

static void serve_stack(void)
{
    struct stack_message message = {0};
    char path[32];
    int fd;

    if (read(CHANNEL_STACKS, &message.pid, sizeof message.pid) != sizeof message.pid)
        _exit(0);
    g_snprintf(path, sizeof path, "/proc/%d/stack", message.pid);
    fd = open(path, O_RDONLY | O_CLOEXEC);
    stack_message_init(&message, fd >= 0);
    if (fd >= 0) {
        struct cmsghdr *rights = (void *)message.control;

        rights->cmsg_len = CMSG_LEN(sizeof fd);
        rights->cmsg_level = SOL_SOCKET;
        rights->cmsg_type = SCM_RIGHTS;
        memcpy(CMSG_DATA(rights), &fd, sizeof fd);
    }
    sendmsg(CHANNEL_STACKS, &message.header, MSG_DONTWAIT | MSG_NOSIGNAL);
    if (fd >= 0)
        close(fd);
}

/* Until the deadline, or until a window is asked for, or until pgtxprof ends. */
static void serve_stacks_until(uint64_t deadline_ns)
{
    struct pollfd channels[] = {{CHANNEL_WINDOWS, POLLIN, 0}, {CHANNEL_STACKS, POLLIN, 0}};

    for (uint64_t now_ns; (now_ns = clock_now_ns()) < deadline_ns;) {
        struct timespec left = {(time_t)((deadline_ns - now_ns) / NS_PER_S),
                                (long)((deadline_ns - now_ns) % NS_PER_S)};

        if (ppoll(channels, CHANNEL_COUNT, &left, NULL) < 0 || channels[CHANNEL_WINDOWS].revents)
            return;
        if (channels[CHANNEL_STACKS].revents)
            serve_stack();
    }
}

static struct window hold_window(const struct hooks *hooks, const struct window_request *request)
{
    uint64_t begin_ns = clock_now_ns(), cpu_ns = clock_read_ns(CLOCK_PROCESS_CPUTIME_ID);
    int wanted = request->follows_forks ? HOOK_COUNT : HOOK_FORK, links[HOOK_COUNT], count = 0;
    struct window window = {0};

    while (count < wanted &&
           (links[count] = bpf_raw_tracepoint_open(NULL, FIRST_PROGRAM_FD + count)) >= 0)
        count++;
    if (count < wanted) {
        window.error = errno;
    } else {
        serve_stacks_until(clock_now_ns() + MIN(request->settle_ns, MAX_SETTLE_NS));
        *hooks->window_since_ns = window.start_ns = clock_now_ns();
        serve_stacks_until(window.start_ns + MIN(request->length_ns, MAX_WINDOW_NS));
        *hooks->window_since_ns = 0;
        window.end_ns = clock_now_ns();
    }
    while (count > 0)
        close(links[--count]);
    window.attached_ns = clock_now_ns() - begin_ns;
    window.cpu_ns = clock_read_ns(CLOCK_PROCESS_CPUTIME_ID) - cpu_ns;
    return window;
}

static void keep_only_descriptors(const int sockets[CHANNEL_COUNT], const struct hooks *hooks)
{
    int kept = FIRST_PROGRAM_FD + (hooks ? HOOK_COUNT : 0), copies[FIRST_PROGRAM_FD + HOOK_COUNT];

    for (int fd = 0; fd < kept; fd++)
        copies[fd] =
            fcntl(fd < CHANNEL_COUNT ? sockets[fd] : hooks->programs[fd - FIRST_PROGRAM_FD],
                  F_DUPFD, kept);
    for (int fd = 0; fd < kept; fd++)
        dup2(copies[fd], fd);
    closefrom(kept);
}

static _Noreturn void supervise(const int sockets[CHANNEL_COUNT], const struct hooks *hooks)
{
    struct window_request request;
    struct window window;

    setsid(); /* out of reach of Ctrl-C and Ctrl-Z */
    prctl(PR_SET_NAME, "pgtxprof-hooks");
    keep_only_descriptors(sockets, hooks);
    setpriority(PRIO_PROCESS, 0, -10); /* where allowed: a window lasts until this runs again */
    /* If this fails then so does the parent's call, which prints the warning. */
    confine(NEED_KERNEL_STACKS | (hooks ? NEED_BPF_HOOKS : 0), NULL);
    for (;;) {
        serve_stacks_until(INT64_MAX);
        if (!hooks || read(CHANNEL_WINDOWS, &request, sizeof request) != sizeof request)
            _exit(0);
        window = hold_window(hooks, &request);
        send(CHANNEL_WINDOWS, &window, sizeof window, MSG_NOSIGNAL);
    }
}

static void close_all(const int *fds, int count)
{
    for (int i = 0; i < count; i++)
        if (fds[i] >= 0)
            close(fds[i]);
}

static bool start(struct supervisor *self, const struct hooks *hooks)
{
    int theirs[CHANNEL_COUNT] = {-1, -1}, pair[2], made = 0;
    sigset_t all, before;
    pid_t child = -1;

    while (made < CHANNEL_COUNT && !socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, pair)) {
        self->sockets[made] = pair[0];
        theirs[made++] = pair[1];
    }
    sigfillset(&all);
    sigprocmask(SIG_SETMASK, &all, &before);
    if (made == CHANNEL_COUNT && (child = fork()) == 0)
        supervise(theirs, hooks);
    sigprocmask(SIG_SETMASK, &before, NULL);
    close_all(theirs, CHANNEL_COUNT);
    return child > 0 && (self->pidfd = pidfd_open(child, 0)) >= 0;
}

struct supervisor *supervisor_new(struct engine *bpf, GError **error)
{
    struct supervisor *self = g_new(struct supervisor, 1);
    struct hooks hooks = bpf ? bpf_engine_hooks(bpf) : (struct hooks){0};

    *self = (struct supervisor){{-1, -1}, -1};
    if (start(self, bpf ? &hooks : NULL))
        return self;
    set_error(error, "cannot start the process that attaches the hooks: %s", g_strerror(errno));
    supervisor_free(self);
    return NULL;
}

void supervisor_free(struct supervisor *self)
{
    if (!self)
        return;
    if (self->pidfd >= 0) {
        pidfd_send_signal(self->pidfd, SIGKILL, NULL, 0);
        waitid(P_PIDFD, self->pidfd, &(siginfo_t){0}, WEXITED);
        close(self->pidfd);
    }
    close_all(self->sockets, CHANNEL_COUNT);
    g_free(self);
}

void supervisor_open_window(struct supervisor *self, const struct window_request *request)
{
    send(self->sockets[CHANNEL_WINDOWS], request, sizeof *request, MSG_DONTWAIT | MSG_NOSIGNAL);
}

bool supervisor_take_window(struct supervisor *self, struct window *window)
{
    ssize_t bytes = recv(self->sockets[CHANNEL_WINDOWS], window, sizeof *window, MSG_DONTWAIT);

    if (bytes < 0 && (errno == EAGAIN || errno == EINTR))
        return false;
    if (bytes != sizeof *window)
        *window = (struct window){.error = ESRCH};
    return true;
}

int supervisor_open_stack(struct supervisor *self, pid_t pid)
{
    int channel = self->sockets[CHANNEL_STACKS];

    send(channel, &pid, sizeof pid, MSG_DONTWAIT | MSG_NOSIGNAL);
    while (poll(&(struct pollfd){channel, POLLIN, 0}, 1, STACK_TIMEOUT_MS) > 0) {
        struct stack_message message = {0};
        int fd = -1;

        stack_message_init(&message, true);
        if (recvmsg(channel, &message.header, MSG_DONTWAIT | MSG_CMSG_CLOEXEC) <= 0)
            break;
        if (CMSG_FIRSTHDR(&message.header))
            memcpy(&fd, CMSG_DATA((struct cmsghdr *)(void *)message.control), sizeof fd);
        if (message.pid == pid)
            return fd;
        close_all(&fd, 1); /* the late answer to an earlier request */
    }
    return -1;
}
