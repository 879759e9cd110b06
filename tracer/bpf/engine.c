/*
 * The bpf engine's user side: loads the programs, marks tasks in task storage and delivers events.
 */
#include "tracer/engine.h"

#include <bpf/bpf.h>
#include <errno.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "tracer/bpf/hooks.h"
#include "tracer/bpf/quiet.h"
#include "tracer/bpf/rings.h"
#include "tracer/bpf/task_map.h"
#include "tracer/bpf/task_poller.h"
#include "tracer/calls.h"
#include "tracer/peek.h"
#include "tracer/windows.h"

#include "calls.skel.h"

struct bpf_engine {
    struct engine engine;
    struct calls_bpf *programs;
    struct rings *rings;
    struct task_poller *task_poller;
    int servers;
    event_handler *handler; /* these two, during a poll */
    void *context;
};

static int bpf_add_server(struct engine *engine, const struct server *server,
                          GError **error G_GNUC_UNUSED)
{
    struct bpf_engine *self = (void *)engine;

    self->programs->bss->layouts[self->servers] = server->layout;
    engine->counts_aborts &= server->layout.abort_signal_mask != 0;
    return self->servers++;
}

static bool mark(struct bpf_engine *self, const struct watch *watch, GError **error)
{
    bool is_traced = watch->role == ROLE_SERVER_PROCESS;
    int status =
        task_map_put(self->programs->maps.watches, watch->event.pid,
                     &(struct stored_watch){.watch = *watch}, is_traced ? BPF_NOEXIST : BPF_ANY);

    if (status == EEXIST || status == ESRCH || status == ENOENT)
        return false;
    if (status)
        return failed(error, "cannot trace %d: %s", watch->event.pid, g_strerror(status));
    if (is_traced)
        task_poller_note(self->task_poller, &watch->event);
    return true;
}

static bool watch_with(struct engine *engine, int server, pid_t pid, __u8 flags, GError **error)
{
    struct watch watch = peek_new_watch(pid, server, ROLE_SERVER_PROCESS);

    task_poller_read_counters(&watch.event, &watch.event.enter);
    watch.event.exit = watch.event.enter;
    watch.event.process_flags = flags;
    return mark((void *)engine, &watch, error);
}

static bool bpf_watch(struct engine *engine, int server, pid_t pid, GError **error)
{
    return watch_with(engine, server, pid, 0, error);
}

static bool bpf_follow(struct engine *engine, int server, pid_t postmaster, GError **error)
{
    struct watch watch = peek_new_watch(postmaster, server, ROLE_POSTMASTER);

    return mark((void *)engine, &watch, error);
}

static void bpf_forget(struct engine *engine, pid_t pid)
{
    struct bpf_engine *self = (void *)engine;

    task_poller_forget(self->task_poller, pid);
    task_map_delete(self->programs->maps.watches, pid);
}

static bool bpf_follow_command(struct engine *engine, pid_t pid, bool filtered G_GNUC_UNUSED,
                               GError **error)
{
    bpf_forget(engine, pid); /* as our child it may be marked as our own */
    return watch_with(engine, NO_SERVER, pid, PROCESS_FOLLOWED, error);
}

static void bpf_name_program(struct engine *engine, uint32_t program, int server)
{
    struct bpf_engine *self = (void *)engine;

    bpf_map_update_elem(bpf_map__fd(self->programs->maps.program_servers), &program,
                        &(__u8){server}, BPF_ANY);
}

static void bpf_adopt_client(struct engine *engine, pid_t pid)
{
    struct watch watch = peek_new_watch(pid, 0, ROLE_OWN);

    mark((void *)engine, &watch, NULL);
}

static uint64_t bpf_lost(struct engine *engine)
{
    struct bpf_engine *self = (void *)engine;
    int cpus = libbpf_num_possible_cpus();
    g_autofree __u64 *by_cpu = g_new0(__u64, cpus);
    uint64_t lost = 0;
    struct bpf_program *program;

    bpf_map_lookup_elem(bpf_map__fd(self->programs->maps.lost_events), &(__u32){0}, by_cpu);
    for (int cpu = 0; cpu < cpus; cpu++)
        lost += by_cpu[cpu];
    /* The kernel skips a program while another run of it is preempted on the same CPU. */
    bpf_object__for_each_program (program, self->programs->obj) {
        struct bpf_prog_info info = {0};
        __u32 bytes = sizeof info;

        if (bpf_obj_get_info_by_fd(bpf_program__fd(program), &info, &bytes) == 0)
            lost += info.recursion_misses;
    }
    return lost;
}

static void deliver_event(void *context, const struct event *event)
{
    struct bpf_engine *self = context;

    task_poller_note(self->task_poller, event);
    self->handler(self->context, event);
}

static bool bpf_poll(struct engine *engine, enum poll_depth depth, event_handler *handler,
                     void *context, GError **error G_GNUC_UNUSED)
{
    struct bpf_engine *self = (void *)engine;
    __u8 *overflowing = self->programs->bss->overflowing, was_overflowing[WATCH_MAX_RINGS];
    bool is_whole;

    rings_use_drainers(self->rings, true);
    /* Peek before reading the rings, so that events older than a peek are delivered first. */
    if (depth != POLL_FINISHED)
        task_poller_collect(self->task_poller, depth, bpf_lost(engine));
    memcpy(was_overflowing, overflowing, sizeof was_overflowing);
    self->handler = handler;
    self->context = context;
    is_whole = rings_read(self->rings, deliver_event, self);
    /*
     * A full ring accepts nothing until it is drained: a few long gaps do less harm than many short
     * ones.
     */
    for (unsigned i = 0; i < WATCH_MAX_RINGS; i++)
        if (was_overflowing[i])
            overflowing[i] = false;
    task_poller_deliver(self->task_poller, is_whole, handler, context);
    return true;
}

static void bpf_free(struct engine *engine)
{
    struct bpf_engine *self = (void *)engine;

    task_poller_free(self->task_poller);
    rings_free(self->rings);
    calls_bpf__destroy(self->programs);
    g_free(self);
}

static const struct engine_ops bpf_ops = {
    .name = "bpf",
    .is_cheap = true,
    .add_server = bpf_add_server,
    .watch = bpf_watch,
    .follow = bpf_follow,
    .follow_command = bpf_follow_command,
    .name_program = bpf_name_program,
    .adopt_client = bpf_adopt_client,
    .forget = bpf_forget,
    .poll = bpf_poll,
    .lost = bpf_lost,
    .free = bpf_free,
};

static bool load(struct bpf_engine *self, bool own_clients_only, bool for_windows)
{
    struct calls_bpf *programs = self->programs = calls_bpf__open();
    struct stat namespace;

    if (!programs || stat("/proc/self/ns/pid", &namespace) < 0)
        return false;
    for (int nr = 0; nr < CALL_MAX_NR; nr++)
        programs->rodata->call_kinds[nr] = call_kind_of(nr);
    programs->rodata->own_clients_only = own_clients_only;
    programs->rodata->pid_namespace = namespace.st_ino;
    programs->rodata->sigreturn_nr = SYS_rt_sigreturn;
    programs->rodata->lseek_nr = SYS_lseek;
    programs->rodata->ring_mask = rings_wanted() - 1;
    if (calls_bpf__load(programs) ||
        !(self->rings = rings_new(bpf_map__fd(programs->maps.rings), for_windows)) ||
        calls_bpf__attach(programs))
        return false;
    self->task_poller = task_poller_new(programs->maps.watches, programs->maps.program_servers,
                                        programs->bss->layouts);
    return true;
}

static void note_own_call(void *is_seen, const struct event *event)
{
    *(bool *)is_seen |= event->type == EVENT_CALL && event->nr == SYS_getppid;
}

/* A hook can attach and never fire, as under some sandboxes, and the report would be empty. */
static bool check_hooks_fire(struct bpf_engine *self, GError **error)
{
    bool is_seen = false;

    if (bpf_watch(&self->engine, NO_SERVER, getpid(), NULL)) {
        syscall(SYS_getppid);
        bpf_forget(&self->engine, getpid());
        rings_read(self->rings, note_own_call, &is_seen);
    }
    return is_seen || failed(error, "the kernel took the BPF programs, but does not run them at "
                                    "system calls; use --engine ptrace");
}

static void explain_refusal(int number, GError **error)
{
    if (number == EPERM || (number == EACCES && geteuid() != 0))
        set_error(error, "the kernel does not let this user load BPF programs; run with sudo, or "
                         "with CAP_BPF, CAP_PERFMON and CAP_SYS_PTRACE");
    else if (access("/sys/kernel/btf/vmlinux", R_OK) < 0)
        set_error(error, "this kernel has no BTF type information (CONFIG_DEBUG_INFO_BTF), which "
                         "BPF needs; use --engine ptrace");
    else
        set_error(error,
                  "the kernel refused the BPF programs (%s), which need Linux 5.13 or later; use "
                  "--engine ptrace, or set PGTXPROF_DEBUG=1 for its reasons",
                  g_strerror(number));
}

static struct engine *create(bool own_clients_only, bool for_windows, GError **error)
{
    struct bpf_engine *self = g_new0(struct bpf_engine, 1);
    struct watch own = peek_new_watch(getpid(), 0, ROLE_OWN);

    self->engine = (struct engine){.ops = &bpf_ops,
                                   .counts_aborts = true,
                                   .measures_queue = access("/proc/self/schedstat", R_OK) == 0};
    quiet_libbpf();
    if (!load(self, own_clients_only, for_windows))
        explain_refusal(errno, error);
    else if (check_hooks_fire(self, error) && (!own_clients_only || mark(self, &own, error)))
        return &self->engine;
    bpf_free(&self->engine);
    return NULL;
}

struct engine *bpf_engine_new(bool own_clients_only, GError **error)
{
    return create(own_clients_only, false, error);
}

struct engine *bpf_engine_new_for_windows(GError **error)
{
    return create(false, true, error);
}

struct hooks bpf_engine_hooks(struct engine *bpf)
{
    struct calls_bpf *programs = ((struct bpf_engine *)(void *)bpf)->programs;

    return (struct hooks){{[HOOK_ENTER] = bpf_program__fd(programs->progs.on_enter),
                           [HOOK_EXIT] = bpf_program__fd(programs->progs.on_exit),
                           [HOOK_FORK] = bpf_program__fd(programs->progs.on_fork),
                           [HOOK_TASK_EXIT] = bpf_program__fd(programs->progs.on_task_exit)},
                          &programs->bss->window_since_ns};
}

static void ignore_event(void *context G_GNUC_UNUSED, const struct event *event G_GNUC_UNUSED)
{
}

void bpf_engine_use_windows(struct engine *bpf)
{
    struct bpf_engine *self = (void *)bpf;

    self->programs->bss->is_windowed = true;
    calls_bpf__detach(self->programs);
    rings_use_drainers(self->rings, false); /* a window is too short to fill a ring */
    self->servers = 0;                      /* the poll engine adds them again */
    bpf_engine_drain(bpf, ignore_event, NULL);
}

void bpf_engine_skip(struct engine *bpf, const pid_t *pids, size_t count, bool skips)
{
    struct bpf_engine *self = (void *)bpf;

    for (size_t i = 0; i < count; i++)
        self->programs->bss->skipped_pids[(__u16)pids[i]] = skips;
}

void bpf_engine_drain(struct engine *bpf, event_handler *handler, void *context)
{
    struct bpf_engine *self = (void *)bpf;

    rings_read(self->rings, handler, context);
    memset(self->programs->bss->overflowing, 0, sizeof self->programs->bss->overflowing);
}
