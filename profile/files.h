/* What a path is to PostgreSQL, judged by its shape, since pg_wal and tablespaces can be anywhere.
 */
#pragma once

#include <glib.h>
#include <stdbool.h>

/* Past this many names in use at once, new files are counted by their class alone. */
#define FILES_MAX_NAMED 65536

enum file_class {
    FILE_WAL,
    FILE_NEW_WAL, /* a segment that is being made */
    FILE_WAL_DIRECTORY,
    FILE_RELATION,
    FILE_SLRU, /* with two-phase state */
    FILE_TEMP,
    FILE_LOG,
    FILE_CLIENT,
    FILE_OTHER,
    FILE_CLASS_COUNT,
};

struct file {
    const char *name; /* "base/5/16384", or a name that stands for a class */
    enum file_class file_class;
};

struct files;

struct files *files_new(void);
void files_free(struct files *files);

/*
 * `path` is as the process opened it or as /proc shows it, and may be any bytes. The result lasts
 * until a sweep finds it unused.
 */
const struct file *files_find(struct files *files, const char *path, size_t length);

bool files_need_sweep(const struct files *files);

/* Frees the files whose names are not in the set `in_use`. */
void files_sweep(struct files *files, GHashTable *in_use);

/* Stands for every file of a class that has no name of its own. */
const struct file *file_of_class(enum file_class file_class);

const char *file_class_name(enum file_class file_class);

/* FILE_OTHER for an unknown name. */
enum file_class file_class_named(const char *name);

/* Whether a FILE_RELATION belongs to a temporary table, and so has no shared buffers. */
bool file_is_temporary_relation(const struct file *file);
