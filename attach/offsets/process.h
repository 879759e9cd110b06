/* Generated from process.list by generate.py. Do not edit. */
#pragma once

#include "attach/offsets/table.h"

/* clang-format off */
struct process_offsets {
    guint32 proc_pid;
    guint32 proc_wait_lock;
    guint32 proc_wait_event;
    guint32 port_database;
    guint32 port_user;
    guint32 port_application;
    guint32 status_activity;
    guint32 proc_count;
    guint32 first_slot;
    guint32 slot_bytes;
    guint32 slot_xact_id;
    guint32 slot_index_bytes;
};

/* Returns false, and leaves `out` alone, for a major version that is not in the table. */
/* NOLINTNEXTLINE(readability-function-size): it is all table */
static inline bool process_offsets_for(int major, struct process_offsets *out)
{
    static const guint32 table[][OFFSET_VERSIONS] = {
        {52, 64, 64, 64, 60, 60}, /* proc_pid */
        {96, 112, 112, 112, 112, 112}, /* proc_wait_lock */
        {684, 0, 0, 0, 0, 0}, /* proc_wait_event */
        {328, 328, 328, 328, 320, 384}, /* port_database */
        {336, 336, 336, 336, 328, 392}, /* port_user */
        {360, 360, 360, 360, 352, 416}, /* port_application */
        {248, 248, 248, 248, 248, 248}, /* status_activity */
        {16, 32, 32, 32, 32, 32}, /* proc_count */
        {65560, 65560, 65560, 65560, 65568, 65568}, /* first_slot */
        {32, 32, 32, 32, 16, 16}, /* slot_bytes */
        {24, 24, 24, 24, 12, 12}, /* slot_xact_id */
        {0, 0, 0, 0, 4, 4}, /* slot_index_bytes */
    };

    return offsets_copy_column(table, G_N_ELEMENTS(table), major, out);
}
/* clang-format on */
