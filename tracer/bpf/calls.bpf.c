// SPDX-License-Identifier: MIT OR GPL-2.0-only
/*
 * The kernel side of the bpf engine. A task is watched if it has an entry in task storage, so other
 * tasks cost one test, and PID reuse is harmless. There is no scheduler hook: run-queue time comes
 * from the task's own scheduler statistics.
 */
#include <linux/bpf.h>

#include "tracer/bpf/kernel.h"

#include <bpf/bpf_core_read.h>
#include <bpf/bpf_endian.h>
#include <bpf/bpf_helpers.h>
#include <bpf/bpf_tracing.h>

#include "attach/layout.h"
#include "tracer/backend_state.h"
#include "tracer/call_kind.h"
#include "tracer/client_io.h"
#include "tracer/watch.h"
#include "tracer/work_state.h"

#include "tracer/bpf/emit.h"
#include "tracer/bpf/fold.h"
#include "tracer/bpf/framing.h"
#include "tracer/bpf/input.h"
#include "tracer/bpf/peer.h"
#include "tracer/bpf/pid_levels.h"
#include "tracer/bpf/state.h"
#include "tracer/bpf/work.h"

char LICENSE[] SEC("license") = "Dual MIT/GPL";

const volatile __u8 call_kinds[CALL_MAX_NR];
const volatile __u8 own_clients_only;
const volatile __u32 pid_namespace; /* ours, by inode */

struct {
    __uint(type, BPF_MAP_TYPE_TASK_STORAGE);
    __uint(map_flags, BPF_F_NO_PREALLOC);
    __type(key, int);
    __type(value, struct stored_watch);
} watches SEC(".maps");

/* Maps a followed process's program to its server, once that is recognised. */
struct {
    __uint(type, BPF_MAP_TYPE_HASH);
    __uint(max_entries, WATCH_MAX_SERVERS);
    __type(key, __u32);
    __type(value, __u8);
} program_servers SEC(".maps");

static __always_inline enum call_kind kind_of(int nr)
{
    __u64 index = (__u32)nr;

    barrier_var(index); /* or the compiler bounds a copy, which the verifier cannot follow */
    return index < CALL_MAX_NR ? call_kinds[index] : CALL_OTHER;
}

static __always_inline struct watch *watch_of(struct task_struct *task)
{
    return task->bpf_storage ? bpf_task_storage_get(&watches, task, 0, 0) : 0;
}

static __always_inline struct watch *server_process(struct task_struct *task)
{
    struct watch *watch = watch_of(task);

    return watch && watch->role == ROLE_SERVER_PROCESS ? watch : 0;
}

static __always_inline int has_server(struct event *event)
{
    const __u8 *server;

    if (event->server == NO_SERVER &&
        (server = bpf_map_lookup_elem(&program_servers, &event->program)))
        event->server = *server;
    return event->server != NO_SERVER;
}

static __always_inline __u64 queue_ns(struct task_struct *task)
{
    return bpf_core_field_exists(task->sched_info.run_delay) ? task->sched_info.run_delay : 0;
}

/*
 * Run time is brought up to date when a task leaves its CPU, so this is exact just after a sleep,
 * and at other moments too high by the time since the last switch or tick.
 */
static __always_inline __u64 asleep_ns(struct task_struct *task, const struct clocks *now)
{
    return now->time_ns - now->queue_ns - task->se.sum_exec_runtime;
}

static __always_inline void stamp(struct clocks *clocks, struct task_struct *task)
{
    clocks->time_ns = bpf_ktime_get_ns();
    clocks->queue_ns = queue_ns(task);
}

static __always_inline void begin_call(struct watch *watch, struct task_struct *task,
                                       struct pt_regs *regs)
{
    struct event *event = &watch->event;

    event->nr = call_event_nr(REGS_NR(regs), false);
    event->args[0] = REGS_ARG0(regs);
    event->args[1] = REGS_ARG1(regs);
    event->args[2] = REGS_ARG2(regs);
    if (IN_COMPAT_CALL(task)) {
        event->nr = call_event_nr(REGS_NR(regs), true);
        event->args[0] = REGS_COMPAT_ARG0(regs);
        event->args[1] = REGS_COMPAT_ARG1(regs);
    }
    if (watch->held_calls && !is_foldable_kind(event->nr, kind_of(event->nr)))
        flush_fold(watch);
    watch->sleeps_at_entry = task->nvcsw;
    if (has_server(event))
        update_state(watch, layout_of(watch), kind_of(event->nr));
    watch->place = PLACE_IN_CALL;
}

static __always_inline void end_call(struct watch *watch, struct task_struct *task)
{
    struct event *event = &watch->event;

    stamp(&event->exit, task);
    event->page_faults = task->min_flt + task->maj_flt;
    event->context_switches = task->nvcsw + task->nivcsw;
    event->blocked_ns = 0;
    if ((__u32)task->nvcsw != watch->sleeps_at_entry) {
        __u64 asleep = asleep_ns(task, &event->exit);

        if ((__s64)(asleep - watch->asleep_ns) > 0)
            event->blocked_ns = asleep - watch->asleep_ns;
        watch->asleep_ns = asleep;
    }
}

/* The missed system call may have received input, so the read hints are reset. */
static __always_inline void miss_call(struct watch *watch)
{
    flush_fold(watch);
    watch->event.sequence++;
    watch->hints.has_missed_input = 1;
    watch->hints.framing = (struct framing){0};
    watch->hints.phase = CLIENT_BUSY;
    watch->hints.input = INPUT_OPAQUE;
    watch->hints.has_input = 1;
}

/* False outside a window, or if skipped. All that was known of the process from an earlier one is
 * stale. */
static __always_inline bool join_window(struct watch *watch, struct task_struct *task)
{
    __u64 since_ns = window_since_ns;

    if (!is_windowed || (since_ns && watch->event.since_ns >= since_ns))
        return true;
    if (!since_ns || skipped_pids[(__u16)watch->event.pid])
        return false;
    watch->place = PLACE_UNSEEN;
    watch->identified = watch->peer_check_pending = watch->held_calls = 0;
    watch->statement_start = watch->event.state.work.read_ns = 0;
    watch->work.needs_baseline = 1;
    __builtin_memset(&watch->hints, 0, sizeof watch->hints);
    watch->hints.has_input = 1;
    watch->event.since_ns = watch->event.enter.time_ns = since_ns;
    watch->event.enter.queue_ns = queue_ns(task);
    watch->event.sequence = 0;
    watch->event.process_flags &= ~PROCESS_BORN;
    return true;
}

SEC("tp_btf/sys_enter")
int BPF_PROG(on_enter, struct pt_regs *regs)
{
    struct task_struct *task = bpf_get_current_task_btf();
    struct watch *watch = server_process(task);

    if (!watch || !join_window(watch, task))
        return 0;
    stamp(&watch->event.enter, task);
    if (watch->place == PLACE_UNSEEN)
        watch->asleep_ns = asleep_ns(task, &watch->event.enter);
    else if (watch->place == PLACE_IN_CALL) /* the kernel skipped our program for the last exit */
        miss_call(watch);
    begin_call(watch, task, regs);
    sample_tuples(watch, task, kind_of(watch->event.nr));
    /* Most is read at a reply, and would add a quarter to a fast statement's `network`. */
    if (kind_of(watch->event.nr) == CALL_SEND)
        watch->event.enter.time_ns = bpf_ktime_get_ns();
    return 0;
}

/* The order of the stores lets task_poller.c detect a fold that it read while it was changing. */
static __always_inline void leave_call(struct watch *watch)
{
    barrier();
    watch->event.sequence++;
    watch->place = PLACE_RUNNING;
}

static __always_inline void emit_call(struct watch *watch, struct task_struct *task)
{
    struct event *event = &watch->event;
    enum call_kind kind = kind_of(event->nr);
    int is_client_recv = kind == CALL_RECEIVE && (int)event->args[0] == event->state.client_fd;
    int input = is_client_recv && event->result > 0;
    __u64 tail;

    if (kind == CALL_OPEN || kind == CALL_OPENAT)
        emit_text(watch, EVENT_CALL, kind == CALL_OPEN ? event->args[0] : event->args[1]);
    /*
     * Input during start-up may hold a password, so it is never copied. In a window, statements are
     * read from the activity text, so that they are cut where the poll engine's are.
     */
    else if (input && !(event->state.flags & STATE_STARTING) && !is_windowed)
        emit_input(watch, event->result);
    else if (kind == CALL_SEND && (tail = locate_reply_tail(NULL, watch, layout_of(watch))))
        emit_reply(watch, tail);
    else
        emit(watch, EVENT_CALL);
    watch->hints.has_input |= input && is_windowed;
    if (is_client_recv)
        note_client_recv(watch, layout_of(watch));
    else if (kind == CALL_SIGNAL_MASK)
        count_abort(NULL, watch, layout_of(watch));
    leave_call(watch);
    if (!input || !watch->peer_check_pending)
        return;
    watch->peer_check_pending = 0;
    if (has_own_client(task, event->state.client_fd)) {
        event->process_flags |= PROCESS_OWN_CLIENT;
    } else {
        event->nr = NO_CALL;
        event->enter = event->exit;
        emit(watch, EVENT_EXIT);
        bpf_task_storage_delete(&watches, task);
    }
}

SEC("tp_btf/sys_exit")
int BPF_PROG(on_exit, struct pt_regs *regs, long result)
{
    struct task_struct *task = bpf_get_current_task_btf();
    struct watch *watch = watch_of(task);

    if (own_clients_only && kind_of(REGS_NR(regs)) == CALL_CONNECT)
        note_connect(task, REGS_ARG0(regs), watch && watch->role == ROLE_OWN);
    if (!watch || watch->role != ROLE_SERVER_PROCESS || !join_window(watch, task))
        return 0;
    if (watch->place == PLACE_RUNNING) {
        /* A child's return from fork, or else a call whose entry the kernel skipped. */
        if (watch->event.nr != NO_CALL)
            miss_call(watch);
        return 0;
    }
    if (watch->place == PLACE_UNSEEN) {
        /* It was in this system call at the attach, and its wait event is still set. */
        begin_call(watch, task, regs);
        end_call(watch, task);
        watch->asleep_ns = asleep_ns(task, &watch->event.exit);
        watch->event.blocked_ns = watch->event.exit.time_ns - watch->event.since_ns;
        if (watch->event.state.work.read_ns)
            watch->event.state.work.read_ns = watch->event.exit.time_ns;
    } else {
        end_call(watch, task);
    }
    watch->event.result = result;
    emit_deferred_statement(watch);
    if (fold_call(watch, kind_of(watch->event.nr)))
        leave_call(watch);
    else
        emit_call(watch, task);
    return 0;
}

static __always_inline int pid_in_our_namespace(struct task_struct *task)
{
    struct pid *pid = task->thread_pid;
    unsigned int levels = pid->level;

    FOR_EACH_PID_LEVEL (level) {
        struct upid *number = upid_at_level(pid, level);

        if (level > levels)
            break;
        if (BPF_CORE_READ(number, ns, ns.inum) == pid_namespace)
            return BPF_CORE_READ(number, nr);
    }
    return 0;
}

SEC("tp_btf/sched_process_fork")
int BPF_PROG(on_fork, struct task_struct *parent_task, struct task_struct *task)
{
    struct watch *parent = watch_of(parent_task), *watch;
    __u8 followed = parent ? parent->event.process_flags & PROCESS_FOLLOWED : 0;

    if (!parent || (parent->role == ROLE_SERVER_PROCESS && !followed))
        return 0;
    watch = bpf_task_storage_get(&watches, task, 0, BPF_LOCAL_STORAGE_GET_F_CREATE);
    if (!watch) {
        count_lost(1);
        return 0;
    }
    if (parent->role == ROLE_OWN) {
        watch->role = ROLE_OWN;
        return 0;
    }
    watch->role = ROLE_SERVER_PROCESS;
    watch->place = PLACE_RUNNING;
    watch->peer_check_pending = own_clients_only && !followed;
    watch->asleep_ns = watch->event.since_ns = bpf_ktime_get_ns();
    watch->event.pid = pid_in_our_namespace(task);
    watch->event.server = NO_SERVER;
    /* A backend's thread, or its fork for COPY PROGRAM, is not another backend. */
    if (!followed || (parent->has_own_program && task->pid == task->tgid)) {
        watch->event.server = parent->event.server;
        watch->event.program = parent->event.program;
    }
    watch->event.process_flags = PROCESS_BORN | followed;
    watch->event.nr = NO_CALL;
    watch->event.state.client_fd = -1;
    watch->event.state.flags = watch->event.server == NO_SERVER ? 0 : STATE_STARTING;
    return 0;
}

SEC("tp_btf/sched_process_exec")
int BPF_PROG(on_exec, struct task_struct *task)
{
    struct watch *watch = server_process(task);

    if (!watch || !(watch->event.process_flags & PROCESS_FOLLOWED))
        return 0;
    watch->event.program = bpf_get_prandom_u32() | 1;
    watch->event.server = NO_SERVER;
    watch->event.state = (struct backend_state){.client_fd = -1};
    watch->has_own_program = 1;
    watch->identified = 0;
    watch->wait_event_address = watch->work.status_entry = 0;
    __builtin_memset(&watch->hints, 0, sizeof watch->hints);
    return 0;
}

SEC("tp_btf/sched_process_exit")
int BPF_PROG(on_task_exit, struct task_struct *task)
{
    struct watch *watch = server_process(task);

    if (!watch || (is_windowed && (!window_since_ns || watch->event.since_ns < window_since_ns)))
        return 0;
    flush_fold(watch);
    end_call(watch, task);
    if (watch->place != PLACE_IN_CALL) {
        watch->event.nr = NO_CALL;
        watch->event.enter = watch->event.exit;
    }
    emit(watch, EVENT_EXIT);
    bpf_task_storage_delete(&watches, task);
    return 0;
}
