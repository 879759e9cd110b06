/*
 * An engine's state for one process. The bpf engine keeps it in task storage, so BPF programs
 * include this file.
 */
#pragma once

#include "tracer/event.h"

#define WATCH_MAX_SERVERS (NO_SERVER + 1) /* whose layout stays empty */
#define WATCH_MAX_RINGS 64

/* A process with no event for this long gets an EVENT_PROGRESS from POLL_QUIET. */
#define WATCH_QUIET_NS 50000000ULL

enum watch_role {
    ROLE_SERVER_PROCESS = 1, /* its calls are traced */
    ROLE_POSTMASTER,         /* its children's are */
    ROLE_OWN,                /* pgtxprof or a descendant: its connections are recorded */
};

enum watch_place {
    PLACE_UNSEEN, /* attached while running, with no system call entry or exit seen since */
    PLACE_RUNNING,
    PLACE_IN_CALL,
};

/* Where a backend is between ReadyForQuery and its client's next message. */
enum client_phase {
    CLIENT_BUSY,       /* or unknown */
    CLIENT_READY_SENT, /* it has sent ReadyForQuery, and its receive buffer is empty */
    CLIENT_RECV_EMPTY, /* and its last recv returned EAGAIN */
};

/* What the client's last input reveals of its statements. */
enum watch_input {
    INPUT_OPAQUE, /* nothing: they must be read from the activity text */
    INPUT_PLAIN,  /* the wire parser can name them */
    INPUT_QUERY,  /* the same, and it is one whole Query message */
};

/* Where the client's messages begin and end: see tracer/bpf/framing.h. */
struct framing {
    __u64 address; /* of the `bytes` that have been received and not yet scanned */
    __u64 header;  /* the latest, or as much of it as has come; its first byte is the lowest */
    __u32 bytes;
    __u32 body_bytes; /* yet to come */
    __u16 offset;     /* during a scan: of the next byte in the scratch buffer */
    __u8 header_bytes;
    __u8 is_known;
    __u8 has_other_message; /* the last scan met something other than CopyData */
};

/* What the bpf engine knows, so that it can skip reads of the backend's memory. */
struct read_hints {
    struct framing framing;
    __u32 client_wait_event; /* of the call after CLIENT_RECV_EMPTY; zero until seen */
    __s32 client_wait_nr;
    __u8 phase, input;
    __u8 has_input; /* since the state was last read */
    __u8 is_tls;
    __u8 has_missed_input;    /* so the wire parser has forgotten its prepared statements */
    __u8 has_parsed;          /* else its Binds are of statements that SQL prepared */
    __u8 unsafe_idle_periods; /* after a signal: idle periods in which no read may be skipped */
    __u8 defers_statement;    /* until the call returns */
    __u8 statement_start_is_stale; /* statement_start was not read for the latest input */
};

/* The next three are those of tracer/work_state.h. */
struct walk_budget {
    __u64 spent_ns;
    __u8 is_resting;
};

struct table_walk {
    __u64 next, table, keys[2];
    __u32 left_in_array, entries, relations;
    __u8 is_whole;
};

struct work_watch {
    __u64 status_entry, send_buffer; /* the values of those pointers */
    struct walk_budget budget;
    struct table_walk walk;
    __u8 needs_baseline; /* its counts by relation are to be read before its next input */
};

struct watch {
    __u8 role, place;
    __u8 identified;         /* start-up is over, and no EVENT_IDENTITY is pending */
    __u8 peer_check_pending; /* it is not yet known whether its client is ours */
    __u32 sleeps_at_entry;   /* bpf */
    struct event event;      /* the call in progress, or else the last one */
    __u64 wait_event_address;
    __u64 client_encoding_entry; /* from which the state's encodings were read */
    __u64 statement_start;       /* of the last statement that was reported */
    __u64 asleep_ns; /* bpf: the time neither running nor queued, at the last sleep's end */
    struct read_hints hints;
    struct work_watch work;
    __u32 last_abort_xact_id; /* next_xact_id when an abort was last counted */
    __u8 held_calls;          /* bpf: in its struct fold */
    __u8 has_own_program;     /* bpf: it has itself called exec */
};

#define FOLD_SLOTS 64
#define FOLD_PATH_SLOTS 3 /* the most that a path may take */
#define FOLD_PATH_BYTES (FOLD_PATH_SLOTS * sizeof(struct folded_call))
#define FOLD_MAX_CALL_NS 0xffff
#define FOLD_MAX_GAP_NS 500000 /* so that a full fold is over within WATCH_QUIET_NS */

/* Finished system calls that have not been emitted, laid out as an EVENT_FOLDED_CALLS. */
struct fold {
    struct event event;
    struct folded_call slots[FOLD_SLOTS];
};

/* What the bpf engine keeps in task storage. */
struct stored_watch {
    struct watch watch;
    struct fold fold;
};
