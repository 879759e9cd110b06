/*
 * Finds the variables that count a backend's work. The static ones are found as in statics.c, but
 * each needs more of a server to be made up around it.
 */
#include <string.h>

#include "attach/build.h"
#include "attach/offsets/work.h"
#include "attach/sandbox.h"

#define MARKER 0x1badc0de
#define TBLOCK_INPROGRESS 3

/* PqSendBuffer and PqSendPointer are in one source file, so they lie within this distance. */
#define NEAR_BYTES 4096

/* The linker's addresses; zero for a variable that was not found. */
struct found {
    guint64 subtransaction_id, pending_tables, relation_cache, send_buffer, send_pointer;
};

/* Set before the sandbox's child is forked. */
static guint64 block_state_address;

static bool call(const void *function, guint64 argument)
{
    guint64 result;

    return sandbox_call(function, argument, 0, &result);
}

/* .data and .bss, which are the last segment. */
struct words {
    guint64 *first, *end;
};

static struct words variables_of(const struct image *image)
{
    const Elf64_Phdr *segment = &image->segments[image->segment_count - 1];
    guint64 start = image->bias + segment->p_vaddr;

    return (struct words){(guint64 *)((start + 7) & ~7ULL),
                          (guint64 *)((start + segment->p_memsz) & ~7ULL)};
}

static guint64 linked(const struct image *image, const void *variable)
{
    return variable ? (guint64)variable - image->bias : 0;
}

static void replace_words(struct words words, guint64 old, guint64 new)
{
    for (guint64 *word = words.first; word < words.end; word++)
        if (*word == old)
            *word = new;
}

static volatile bool has_hashed;

static void note_hash(void)
{
    has_hashed = true;
    __builtin_trap();
}

static bool searches_table_in(struct words words, const void *function)
{
    static const void *const table[16] = {[2] = note_hash}; /* HTAB.hash */

    has_hashed = false;
    replace_words(words, 0, (guint64)table);
    call(function, MARKER);
    replace_words(words, (guint64)table, 0);
    return has_hashed;
}

/* Every miss is a fault, and so too slow for each word to be tried alone. */
static guint64 *find_relation_cache(const struct image *image)
{
    const void *function = image_symbol(image, "RelationIdGetRelation");
    struct words words = variables_of(image);

    while (words.end - words.first > 1) {
        guint64 *middle = words.first + (words.end - words.first) / 2;

        if (searches_table_in((struct words){words.first, middle}, function))
            words.end = middle;
        else
            words.first = middle;
    }
    return searches_table_in(words, function) ? words.first : NULL;
}

/*
 * pgstat_report_stat() returns at once if no counts are pending, and else reads the clock, which
 * faults. From 15 they are in a circular list, which is empty if its head points to itself.
 */
static bool is_pending_list(const void *function, guint64 *next, bool is_circular)
{
    static struct {
        guint64 next;
        guint32 used;
    } array;
    guint64 saved = *next;
    bool matches;

    if (saved != (is_circular ? (guint64)(next - 1) : 0))
        return false;
    *next = (guint64)&array;
    array.used = 1;
    matches = !call(function, is_circular);
    array.used = 0;
    matches = matches && (is_circular || call(function, false));
    *next = saved;
    return matches;
}

static guint64 *find_pending_tables(const struct image *image)
{
    const void *function = image_symbol(image, "pgstat_report_stat");
    bool is_circular = image_symbol(image, "pgStatLocal") != NULL;
    struct words words = variables_of(image);
    guint64 *found = NULL;
    unsigned matches = 0;

    if (!call(function, is_circular))
        return NULL;
    for (guint64 *word = words.first + 1; word < words.end; word++) {
        if (is_pending_list(function, word, is_circular)) {
            found = word;
            matches++;
        }
    }
    return matches == 1 ? found : NULL;
}

static void *allocate(void)
{
    static guint64 memory[128];

    return memory;
}

static void *return_first(void *first)
{
    return first;
}

/* The word that a savepoint raises from zero to one. This leaves the image in a subtransaction. */
static guint32 *find_subtransaction_id(const struct image *image, guint32 *block_state)
{
    static const void *const methods[] = {allocate};
    static const void *context[16] = {[2] = methods}; /* MemoryContextData.methods */
    const void **top_context = image_symbol(image, "TopTransactionContext");
    struct words words = variables_of(image);
    guint32 *found = NULL, *end = (guint32 *)words.end;
    unsigned matches = 0;

    if (!top_context)
        return NULL;
    *top_context = context;
    image_bind_import(image, "memset", return_first);
    for (guint32 *word = (guint32 *)words.first; word < end; word++)
        if (*word == 1)
            *word = 2;
    *block_state = TBLOCK_INPROGRESS;
    call(image_symbol(image, "DefineSavepoint"), 0);
    call(image_symbol(image, "NewGUCNestLevel"), 0); /* which it has raised too */
    for (guint32 *word = (guint32 *)words.first; word < end; word++) {
        if (*word == 1) {
            found = word;
            matches++;
        }
    }
    return matches == 1 ? found : NULL;
}

static volatile guint64 sent_address, sent_bytes;

static guint64 note_send(G_GNUC_UNUSED int socket, guint64 address, guint64 bytes)
{
    sent_address = address;
    sent_bytes = bytes;
    return bytes;
}

static void find_send_buffer(const struct image *image, struct found *found)
{
    enum {
        FLUSH = 1,
        IS_SEND_PENDING = 3
    }; /* in PQcommMethods */
    static guint64 port[128];
    const void *const **methods = image_symbol(image, "PqCommMethods");
    void **own_port = image_symbol(image, "MyProcPort");
    struct words words = variables_of(image);
    guint32 *pointer = (guint32 *)words.first;
    bool is_pending = false;

    if (!methods || !own_port)
        return;
    for (; !is_pending && pointer < (guint32 *)words.end; pointer += !is_pending) {
        const void *function = (*methods)[IS_SEND_PENDING];
        guint64 result;

        if (*pointer)
            continue;
        *pointer = 1;
        is_pending = sandbox_call(function, 0, 0, &result) && (guint8)result == 1;
        *pointer = 0;
    }
    *own_port = port;
    image_bind_import(image, "send", note_send);
    image_bind_import(image, "__errno_location", allocate);
    for (guint64 *word = (guint64 *)(((guint64)pointer - NEAR_BYTES) & ~7ULL);
         is_pending && word < MIN(words.end, (guint64 *)(pointer + NEAR_BYTES / 4)); word++) {
        if (word < words.first || *word)
            continue;
        *word = MARKER;
        *pointer = 1;
        sent_address = 0;
        call((*methods)[FLUSH], 0);
        *word = *pointer = 0;
        if (sent_address == MARKER && sent_bytes == 1) {
            found->send_buffer = linked(image, word);
            found->send_pointer = linked(image, pointer);
        }
    }
}

/* Each may leave variables changed that the ones before it read. */
static void run_experiments(const struct image *image, void *answers)
{
    struct found *found = answers;

    found->relation_cache = linked(image, find_relation_cache(image));
    found->pending_tables = linked(image, find_pending_tables(image));
    find_send_buffer(image, found);
    if (block_state_address)
        found->subtransaction_id = linked(
            image, find_subtransaction_id(image, (guint32 *)(image->bias + block_state_address)));
}

static guint64 live_address(const struct build *build, guint64 address)
{
    return binary_is_writable(build->binary, address) ? build->bias + address : 0;
}

static void note_unless(struct server *server, bool is_known, const char *loss)
{
    if (!is_known)
        g_ptr_array_add(server->gaps, g_strdup_printf("This build does not show %s.", loss));
}

void build_find_work(struct server *server)
{
    struct build *build = server->build;
    struct pg_work_layout *work = &server->layout.work;
    struct work_offsets offsets;
    struct found found;

    if (!work_offsets_for(server->major, &offsets))
        return;
    block_state_address = server->layout.block_state ? server->layout.block_state - build->bias : 0;
    sandbox_run(build->binary, run_experiments, &found, sizeof found, NULL);
    build->relation_cache = live_address(build, found.relation_cache);
    *work = (struct pg_work_layout){
        .buffer_usage = build_address(build, "pgBufferUsage"),
        .subtransaction_id = live_address(build, found.subtransaction_id),
        .pending_tables = build->relation_cache ? live_address(build, found.pending_tables) : 0,
        .send_buffer = live_address(build, found.send_buffer),
        .send_pointer = live_address(build, found.send_pointer),
        .table_bytes = offsets.table_bytes,
        .table_buffers_offset = offsets.table_buffers,
        .writes_each_page = server->major < 16,
        .relation_kind = offsets.relation_kind == OFFSET_ABSENT ? 0 : offsets.relation_kind,
    };
    if (server->layout.status_activity_offset && offsets.status_query_id != OFFSET_ABSENT)
        work->query_id_offset = offsets.status_query_id;
    note_unless(server, work->buffer_usage, "the work of its statements");
    note_unless(server, work->subtransaction_id, "how many subtransactions it starts");
    note_unless(server, work->pending_tables, "the tuples that it reads from each relation");
    note_unless(server, work->send_buffer, "how many rows it returns under TLS");
}
