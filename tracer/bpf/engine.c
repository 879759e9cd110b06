/* The bpf engine's user side: loads the programs, marks tasks and reads the ring buffer. */
#include "tracer/engine.h"

#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <errno.h>
#include <string.h>
#include <sys/pidfd.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/clock.h"
#include "tracer/calls.h"
#include "tracer/peek.h"

#include "calls.skel.h"

#define STOP_READING (-ECANCELED)

/* What this side knows of a watched process. */
struct known {
    struct event last;
    __u32 calls;           /* finished, as far as the ring has been read */
    __u64 statement_start; /* of the last statement that a peek reported */
};

struct bpf_engine {
    struct engine engine;
    struct calls_bpf *programs;
    struct ring_buffer *ring;
    GHashTable *known;       /* by PID */
    GHashTable *abort_links; /* by binary: two probes on one would count each abort twice */
    int servers;
    event_handler *handler; /* these three, during a poll */
    void *context;
    uint64_t until_ns;
};

/* Task storage is keyed by pidfd. Each returns zero or an errno. */
static int put_watch(struct bpf_engine *self, const struct watch *watch)
{
    int pidfd = pidfd_open(watch->event.pid, 0), status;

    if (pidfd < 0)
        return errno;
    status = -bpf_map_update_elem(bpf_map__fd(self->programs->maps.watches), &pidfd, watch,
                                  watch->role == ROLE_SERVER_PROCESS ? BPF_NOEXIST : BPF_ANY);
    close(pidfd);
    return status;
}

static int get_watch(struct bpf_engine *self, pid_t pid, struct watch *watch)
{
    int pidfd = pidfd_open(pid, 0), status;

    if (pidfd < 0)
        return errno;
    status = -bpf_map_lookup_elem(bpf_map__fd(self->programs->maps.watches), &pidfd, watch);
    close(pidfd);
    return status;
}

static void remember(struct bpf_engine *self, const struct event *event)
{
    struct known *known = g_hash_table_lookup(self->known, GINT_TO_POINTER(event->pid));

    if (event->type == EVENT_EXIT) {
        g_hash_table_remove(self->known, GINT_TO_POINTER(event->pid));
        return;
    }
    if (!known || known->last.since_ns != event->since_ns) {
        known = g_new0(struct known, 1);
        known->last = *event;
        g_hash_table_insert(self->known, GINT_TO_POINTER(event->pid), known);
    }
    if (event->type == EVENT_CALL) {
        known->last = *event;
        known->calls = event->sequence + 1;
    }
}

static int on_record(void *context, void *record, size_t bytes G_GNUC_UNUSED)
{
    struct bpf_engine *self = context;
    const struct event *event = record;

    remember(self, event);
    self->handler(self->context, event);
    /* Or a load that outruns us would keep us here for ever. */
    return event->exit.time_ns > self->until_ns ? STOP_READING : 0;
}

static bool probe_aborts(struct bpf_engine *self, const struct server *server)
{
    g_autofree char *binary = g_strdup_printf("/proc/%d/exe", server->postmaster);
    struct bpf_link *link;
    struct stat file;
    char key[64];

    if (!server->abort_file_offset || stat(binary, &file) < 0)
        return false;
    g_snprintf(key, sizeof key, "%ju:%ju", (uintmax_t)file.st_dev, (uintmax_t)file.st_ino);
    if (g_hash_table_contains(self->abort_links, key))
        return true;
    link = bpf_program__attach_uprobe(self->programs->progs.on_abort, false, -1, binary,
                                      server->abort_file_offset);
    if (link)
        g_hash_table_insert(self->abort_links, g_strdup(key), link);
    return link != NULL;
}

static int bpf_add_server(struct engine *engine, const struct server *server,
                          GError **error G_GNUC_UNUSED)
{
    struct bpf_engine *self = (void *)engine;

    self->programs->bss->layouts[self->servers] = server->layout;
    if (!probe_aborts(self, server))
        engine->counts_aborts = false;
    return self->servers++;
}

static bool mark(struct bpf_engine *self, const struct watch *watch, GError **error)
{
    int status = put_watch(self, watch);

    if (status == EEXIST || status == ESRCH || status == ENOENT)
        return false;
    if (status)
        return failed(error, "cannot trace %d: %s", watch->event.pid, g_strerror(status));
    if (watch->role == ROLE_SERVER_PROCESS)
        remember(self, &watch->event);
    return true;
}

/* Reads what the kernel side would, for a process that it has yet to see. */
static void read_counters(struct event *event, struct clocks *clocks)
{
    int fd = peek_open_schedule(event->pid);
    struct schedule schedule;

    if (peek_schedule(fd, &schedule)) {
        clocks->queue_ns = schedule.queue_ns;
        event->context_switches = schedule.slices;
    }
    if (fd >= 0)
        close(fd);
    peek_page_faults(event);
}

static bool bpf_watch(struct engine *engine, int server, pid_t pid, GError **error)
{
    struct watch watch = peek_new_watch(pid, server, ROLE_SERVER_PROCESS);

    read_counters(&watch.event, &watch.event.enter);
    watch.event.exit = watch.event.enter;
    return mark((void *)engine, &watch, error);
}

static bool bpf_follow(struct engine *engine, int server, pid_t postmaster, GError **error)
{
    struct watch watch = peek_new_watch(postmaster, server, ROLE_POSTMASTER);

    return mark((void *)engine, &watch, error);
}

static void bpf_forget(struct engine *engine, pid_t pid)
{
    struct bpf_engine *self = (void *)engine;
    int pidfd = pidfd_open(pid, 0);

    g_hash_table_remove(self->known, GINT_TO_POINTER(pid));
    if (pidfd >= 0) {
        bpf_map_delete_elem(bpf_map__fd(self->programs->maps.watches), &pidfd);
        close(pidfd);
    }
}

static void keep_event(void *events, const struct event *event)
{
    g_ptr_array_add(events, g_memdup2(event, sizeof *event + event->payload_bytes));
}

/* Adds the events that tell where a process is now, unless it moves while we look. */
static void peek_process(struct bpf_engine *self, struct known *known, GPtrArray *events)
{
    struct watch watch = {0}, again = {0};
    struct clocks now = {.time_ns = clock_now_ns()};
    struct event progress;
    guint first = events->len;
    pid_t pid = known->last.pid;

    if (get_watch(self, pid, &watch) || watch.event.since_ns != known->last.since_ns) {
        /* It has gone. If that event is not in the ring it was lost, and this one stands in. */
        watch = (struct watch){.event = known->last, .place = PLACE_RUNNING};
        progress = peek_progress(&watch, &known->last.exit);
        progress.type = EVENT_EXIT;
        progress.sequence = known->calls;
        keep_event(events, &progress);
        return;
    }
    progress = watch.event;
    if (watch.place == PLACE_UNSEEN)
        peek_blocked_call(&watch);
    if (watch.place != PLACE_IN_CALL) {
        watch.statement_start = known->statement_start;
        peek_state(&watch, &self->programs->bss->layouts[watch.event.server], keep_event, events);
    }
    read_counters(&watch.event, &now);
    if (get_watch(self, pid, &again) || again.place != watch.place ||
        memcmp(&again.event, &progress, sizeof progress) != 0) {
        g_ptr_array_set_size(events, (int)first);
        return;
    }
    known->statement_start = watch.statement_start;
    progress = peek_progress(&watch, &now);
    keep_event(events, &progress);
}

/* A peek is out of date if the process has since finished a call, or ended. */
static bool is_still_news(const struct bpf_engine *self, const struct event *peeked)
{
    const struct known *known = g_hash_table_lookup(self->known, GINT_TO_POINTER(peeked->pid));

    return known && known->last.since_ns == peeked->since_ns &&
           (peeked->type == EVENT_EXIT || (__s32)(peeked->sequence - known->calls) >= 0);
}

static bool bpf_poll(struct engine *engine, enum poll_depth depth, event_handler *handler,
                     void *context, GError **error)
{
    struct bpf_engine *self = (void *)engine;
    g_autoptr(GPtrArray) peeked = g_ptr_array_new_with_free_func(g_free);
    GHashTableIter iter;
    struct known *known;
    int status;

    /* Look first and read the ring after, so that all that came before a peek is delivered first.
     */
    g_hash_table_iter_init(&iter, self->known);
    while (depth != POLL_FINISHED && g_hash_table_iter_next(&iter, NULL, (void **)&known))
        if (depth == POLL_ALL || known->last.exit.time_ns + WATCH_QUIET_NS < clock_now_ns())
            peek_process(self, known, peeked);
    self->handler = handler;
    self->context = context;
    self->until_ns = clock_now_ns();
    status = ring_buffer__consume(self->ring);
    if (status < 0 && status != STOP_READING)
        return failed(error, "cannot read the kernel's events: %s", g_strerror(-status));
    for (guint i = 0; i < peeked->len; i++) {
        const struct event *event = peeked->pdata[i];

        if (is_still_news(self, event)) {
            remember(self, event);
            handler(context, event);
        }
    }
    return true;
}

static uint64_t bpf_lost(struct engine *engine)
{
    struct bpf_engine *self = (void *)engine;
    uint64_t lost = self->programs->bss->lost_events;
    struct bpf_program *program;

    /* The kernel skips a program while another run of it is preempted on the same CPU. */
    bpf_object__for_each_program (program, self->programs->obj) {
        struct bpf_prog_info info = {0};
        __u32 bytes = sizeof info;

        if (bpf_obj_get_info_by_fd(bpf_program__fd(program), &info, &bytes) == 0)
            lost += info.recursion_misses;
    }
    return lost;
}

static void bpf_free(struct engine *engine)
{
    struct bpf_engine *self = (void *)engine;

    g_hash_table_destroy(self->abort_links);
    g_hash_table_destroy(self->known);
    ring_buffer__free(self->ring);
    calls_bpf__destroy(self->programs);
    g_free(self);
}

static const struct engine_ops bpf_ops = {
    .name = "bpf",
    .is_cheap = true,
    .add_server = bpf_add_server,
    .watch = bpf_watch,
    .follow = bpf_follow,
    .forget = bpf_forget,
    .poll = bpf_poll,
    .lost = bpf_lost,
    .free = bpf_free,
};

static bool load(struct bpf_engine *self, bool own_clients_only)
{
    struct calls_bpf *programs = self->programs = calls_bpf__open();
    struct stat namespace;

    if (!programs || stat("/proc/self/ns/pid", &namespace) < 0)
        return false;
    for (int nr = 0; nr < CALL_MAX_NR; nr++)
        programs->rodata->call_kinds[nr] = call_kind_of(nr);
    programs->rodata->own_clients_only = own_clients_only;
    programs->rodata->pid_namespace = namespace.st_ino;
    if (calls_bpf__load(programs) || calls_bpf__attach(programs))
        return false;
    self->ring = ring_buffer__new(bpf_map__fd(programs->maps.events), on_record, self, NULL);
    return self->ring != NULL;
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

static void destroy_link(void *link)
{
    bpf_link__destroy(link);
}

struct engine *bpf_engine_new(bool own_clients_only, GError **error)
{
    struct bpf_engine *self = g_new0(struct bpf_engine, 1);
    struct watch own = peek_new_watch(getpid(), 0, ROLE_OWN);

    self->engine = (struct engine){.ops = &bpf_ops,
                                   .counts_aborts = true,
                                   .measures_queue = access("/proc/self/schedstat", R_OK) == 0};
    self->known = g_hash_table_new_full(NULL, NULL, NULL, g_free);
    self->abort_links = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, destroy_link);
    if (!g_getenv("PGTXPROF_DEBUG"))
        libbpf_set_print(NULL);
    if (!load(self, own_clients_only))
        explain_refusal(errno, error);
    else if (!own_clients_only || mark(self, &own, error))
        return &self->engine;
    bpf_free(&self->engine);
    return NULL;
}
