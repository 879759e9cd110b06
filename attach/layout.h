/*
 * The addresses of the server's variables that the engines read. They are the same in every child
 * of a postmaster. Zero means unknown. BPF programs include this file.
 */
#pragma once

#include <linux/types.h>

#define PG_NAME_BYTES 64            /* NAMEDATALEN */
#define PG_SEND_BUFFER_BYTES 8192   /* PQ_SEND_BUFFER_SIZE */
#define PG_ENCODING_OFFSET 8        /* of the number in a pg_enc2name, after its name */
#define PG_ACTIVITY_START_OFFSET 32 /* of st_activity_start_timestamp in a PgBackendStatus */
#define PG_STATE_START_OFFSET 40    /* of st_state_start_timestamp, likewise */
#define PG_NORMAL_PROCESSING 2      /* ProcessingMode, once start-up is over */

/* The top byte of a wait event, which is the same in every version. */
#define WAIT_CLASS_SHIFT 24
#define WAIT_CLASS(wait_event) ((wait_event) >> WAIT_CLASS_SHIFT)
#define WAIT_CLASS_LWLOCK 0x01
#define WAIT_CLASS_LOCK 0x03
#define WAIT_CLASS_ACTIVITY 0x05
#define WAIT_CLASS_CLIENT 0x06
#define WAIT_CLASS_EXTENSION 0x07
#define WAIT_CLASS_IO 0x0a
#define WAIT_ID_MASK 0xffff /* which event of its class */

/* What counts a backend's work: see tracer/work_state.h. */
struct pg_work_layout {
    __u64 buffer_usage;      /* pgBufferUsage, first its shared hits, reads, dirtied, written */
    __u64 subtransaction_id; /* u32 currentSubTransactionId */
    __u64 pending_tables;    /* pointer pgStatTabList; from 15, the first link of pgStatPending */
    __u64 send_buffer;       /* pointer PqSendBuffer */
    __u64 send_pointer;      /* u32 PqSendPointer: how much it holds */
    __u32 query_id_offset;   /* in *status_entry; zero before 14 */
    __u32 table_bytes, table_buffers_offset; /* PgStat_TableStatus */
    __u32 writes_each_page;                  /* with a call of its own; not from 16 */
    __u32 relation_kind;                     /* PGSTAT_KIND_RELATION; zero before 15 */
};

struct pg_layout {
    __u64 next_xact_id;     /* u32: rises by one as each transaction starts */
    __u64 block_state;      /* u32: of the top transaction; zero between transactions */
    __u64 wait_event_base;  /* pointer; the u32 wait event is wait_event_offset past its target */
    __u64 processing_mode;  /* u32 Mode */
    __u64 exiting;          /* bool proc_exit_inprogress */
    __u64 backend_type;     /* u32 MyBackendType */
    __u64 parallel_worker;  /* s32 ParallelWorkerNumber; negative in any other process */
    __u64 worker_entry;     /* pointer MyBgworkerEntry; its target starts with the name */
    __u64 query_string;     /* pointer debug_query_string */
    __u64 statement_start;  /* s64 stmtStartTimestamp */
    __u64 xact_start;       /* s64 xactStartTimestamp */
    __u64 status_entry;     /* pointer MyBEEntry */
    __u64 port;             /* pointer MyProcPort; its target starts with the client's socket */
    __u64 application_name; /* pointer to a string */
    __u64 wal_usage;        /* three u64 of pgWalUsage: records, full-page images, bytes */
    __u64 active_time;      /* s64 pgStatActiveTime, in microseconds; zero before 14 */
    __u64 recv_pointer;     /* s32 PqRecvPointer: how much of the receive buffer has been used */
    __u64 recv_length;      /* s32 PqRecvLength: how much it holds */
    __u64 commit_delay;     /* s32 CommitDelay */
    __u64 critical_section; /* u32 CritSectionCount */
    /* What an abort is recognised by: see tracer/backend_state.h. All three are known, or none. */
    __u64 abort_signal_mask;  /* sigset_t UnBlockSig */
    __u64 resource_owner;     /* pointer CurrentResourceOwner */
    __u64 top_resource_owner; /* pointer TopTransactionResourceOwner */
    __u64 active_portal;      /* pointer ActivePortal */
    __u64 interrupt_holdoff;  /* u32 InterruptHoldoffCount */
    __u64 client_encoding;    /* pointer ClientEncoding, to a pg_enc2name */
    __u64 server_encoding;    /* pointer DatabaseEncoding, likewise */
    __u32 failed_block_state; /* TBLOCK_ABORT: the value of block_state after an error */
    __u32 wait_event_offset;
    __u32 status_activity_offset; /* of the pointer to the statement's text, in *status_entry */
    __u32 status_state_offset;    /* of st_state, likewise */
    __u32 active_state;           /* STATE_RUNNING: its value in a statement */
    __u32 port_database_offset;   /* of the pointers to these names, in *port */
    __u32 port_user_offset;
    __u32 port_application_offset;
    struct pg_work_layout work;
};

/* A table or an index. Its name is terminated, and untrusted. */
struct pg_relation {
    char name[PG_NAME_BYTES];
    __u32 table; /* the OID of an index's; else zero */
    __u32 is_temporary;
};

/* A server process's type and names. Names are terminated, untrusted, and empty where unknown. */
struct pg_identity {
    __u32 backend_type;
    __u32 is_parallel_worker;
    char database[PG_NAME_BYTES];
    char user[PG_NAME_BYTES];
    char application[PG_NAME_BYTES];
    char worker_name[PG_NAME_BYTES]; /* "parallel worker for PID 4121" */
};
