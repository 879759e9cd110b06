#include "profile/files.h"

#include <string.h>

#include "base/text.h"

static const struct {
    const char *name;
    struct file rest;
} classes[FILE_CLASS_COUNT] = {
    [FILE_WAL] = {"wal", {"pg_wal/*", FILE_WAL}},
    [FILE_NEW_WAL] = {"new_wal", {"pg_wal/xlogtemp.*", FILE_NEW_WAL}},
    [FILE_WAL_DIRECTORY] = {"wal_directory", {"pg_wal", FILE_WAL_DIRECTORY}},
    [FILE_RELATION] = {"relation", {"(other relation files)", FILE_RELATION}},
    [FILE_SLRU] = {"slru", {"(other SLRU files)", FILE_SLRU}},
    [FILE_TEMP] = {"temp", {"pgsql_tmp/*", FILE_TEMP}},
    [FILE_LOG] = {"log", {"(server log)", FILE_LOG}},
    [FILE_CLIENT] = {"client", {"(client socket)", FILE_CLIENT}},
    [FILE_OTHER] = {"other", {"(other files)", FILE_OTHER}},
};

static const struct file temporary_relations = {"(temporary tables)", FILE_RELATION};

#define MAX_CACHED_PATHS 8192
#define MIN_NAMES_BETWEEN_SWEEPS 2048
#define MAX_TEMPORARY_NAMED 32 /* a load that has more makes new ones all the time */

#define RELATION "(?:t\\d+_)?\\d+(?:_fsm|_vm|_init)?(?:\\.\\d+)?"

/* The first that matches decides. What its parentheses capture is the name; with none, the class.
 */
static const struct {
    const char *pattern;
    enum file_class file_class;
} shapes[] = {
    {"(?:^|/)((?:base/\\d+|global|PG_\\w+/\\d+)/" RELATION ")$", FILE_RELATION},
    {"(?:^|/)pgsql_tmp[\\d.]*(?:/|$)", FILE_TEMP},
    {"(?:^|/)[0-9A-F]{24}(?:\\.partial)?$", FILE_WAL},
    {"(?:^|/)xlogtemp\\.\\d+$", FILE_NEW_WAL},
    {"^pg_wal$", FILE_WAL_DIRECTORY},
    {"(?:^|/)(pg_(?:xact|subtrans|multixact|commit_ts|serial|notify|twophase))"
     "(?:/members|/offsets)?(?:/[0-9A-F]+)?$",
     FILE_SLRU},
    {"^/dev/log$", FILE_LOG},
    /* Pipes, sockets, and files with a new name each time. */
    {"^(?:\\w+:|/dev/shm/)|\\d{3}", FILE_OTHER},
    {"^(.+)$", FILE_OTHER},
};

struct files {
    GRegex *shapes[G_N_ELEMENTS(shapes)];
    GHashTable *by_name; /* owns its files */
    GHashTable *by_path; /* a cache */
    unsigned kept;       /* by the last sweep */
    unsigned temporary_named;
};

static void free_file(void *data)
{
    struct file *file = data;

    g_free((char *)file->name);
    g_free(file);
}

struct files *files_new(void)
{
    struct files *files = g_new0(struct files, 1);

    for (size_t i = 0; i < G_N_ELEMENTS(shapes); i++)
        files->shapes[i] = g_regex_new(shapes[i].pattern, G_REGEX_RAW, 0, NULL);
    files->by_name = g_hash_table_new_full(g_str_hash, g_str_equal, NULL, free_file);
    files->by_path = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    return files;
}

void files_free(struct files *files)
{
    if (!files)
        return;
    for (size_t i = 0; i < G_N_ELEMENTS(shapes); i++)
        g_regex_unref(files->shapes[i]);
    g_hash_table_destroy(files->by_path);
    g_hash_table_destroy(files->by_name);
    g_free(files);
}

static const struct file *name_file(struct files *files, const char *raw_name,
                                    enum file_class file_class)
{
    g_autofree char *name = text_printable(raw_name);
    struct file *file = g_hash_table_lookup(files->by_name, name);

    if (file)
        return file;
    if (file_class == FILE_RELATION && strstr(name, "/t")) {
        if (files->temporary_named == MAX_TEMPORARY_NAMED)
            return &temporary_relations;
        files->temporary_named++;
    }
    if (g_hash_table_size(files->by_name) >= FILES_MAX_NAMED)
        return file_of_class(file_class);
    file = g_new(struct file, 1);
    *file = (struct file){g_steal_pointer(&name), file_class};
    g_hash_table_insert(files->by_name, (char *)file->name, file);
    return file;
}

static const struct file *judge(struct files *files, const char *path)
{
    for (size_t i = 0; i < G_N_ELEMENTS(shapes); i++) {
        g_autoptr(GMatchInfo) match = NULL;
        g_autofree char *name = NULL;

        if (!g_regex_match(files->shapes[i], path, 0, &match))
            continue;
        name = g_match_info_fetch(match, 1);
        return name && *name ? name_file(files, name, shapes[i].file_class)
                             : file_of_class(shapes[i].file_class);
    }
    return file_of_class(FILE_OTHER);
}

const struct file *files_find(struct files *files, const char *path, size_t length)
{
    static const char deleted[] = " (deleted)";
    char *key = g_strndup(path, length);
    const struct file *file;

    if (g_str_has_suffix(key, deleted))
        key[strlen(key) - strlen(deleted)] = '\0';
    if ((file = g_hash_table_lookup(files->by_path, key))) {
        g_free(key);
        return file;
    }
    if (g_hash_table_size(files->by_path) >= MAX_CACHED_PATHS)
        g_hash_table_remove_all(files->by_path);
    file = judge(files, key);
    g_hash_table_insert(files->by_path, key, (void *)file);
    return file;
}

bool files_need_sweep(const struct files *files)
{
    return g_hash_table_size(files->by_name) >= files->kept * 5 / 4 + MIN_NAMES_BETWEEN_SWEEPS;
}

static gboolean is_unused(void *name, void *file G_GNUC_UNUSED, void *in_use)
{
    return !g_hash_table_contains(in_use, name);
}

void files_sweep(struct files *files, GHashTable *in_use)
{
    g_hash_table_remove_all(files->by_path);
    g_hash_table_foreach_remove(files->by_name, is_unused, in_use);
    files->kept = g_hash_table_size(files->by_name);
}

const struct file *file_of_class(enum file_class file_class)
{
    return &classes[file_class].rest;
}

const char *file_class_name(enum file_class file_class)
{
    return classes[file_class].name;
}

enum file_class file_class_named(const char *name)
{
    for (enum file_class file_class = 0; file_class < FILE_CLASS_COUNT; file_class++)
        if (g_strcmp0(classes[file_class].name, name) == 0)
            return file_class;
    return FILE_OTHER;
}

bool file_is_temporary_relation(const struct file *file)
{
    return file == &temporary_relations || strstr(file->name, "/t");
}
