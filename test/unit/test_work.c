/* The readers of a backend's work, on made-up memory in this process, and its scaling. */
#include "test/unit/mock_recording.h"

#include <unistd.h>

#include "analysis/work.h"
#include "attach/build.h"
#include "attach/relcache.h"
#include "profile/evidence.h"
#include "profile/work_counter.h"
#include "tracer/peek.h"

#define WORDS 512
#define ROUNDS 300
#define RELATION_KIND 2
#define BUFFERS_WORD 13

static uint64_t memory[WORDS];

static uint64_t address_of(unsigned word)
{
    return (uintptr_t)&memory[word];
}

static bool walk(uint32_t relation_kind, struct event_buffer *out)
{
    struct pg_layout layout = {.work = {.pending_tables = address_of(1),
                                        .table_bytes = 120,
                                        .table_buffers_offset = BUFFERS_WORD * sizeof *memory,
                                        .relation_kind = relation_kind}};
    struct watch watch = peek_new_watch(getpid(), 0, ROLE_SERVER_PROCESS);

    return peek_tuples(&watch, &layout, 0, out);
}

/* A PgStat_EntryRef whose links are at `at`, with its key and its counts after it. */
static void add_entry(unsigned at, unsigned next, uint32_t kind, uint32_t oid, bool has_generation)
{
    memory[at - 3 - has_generation] = address_of(at + 2);
    memory[at - 1] = address_of(at + 4);
    memory[at + 1] = address_of(next);
    memory[at + 2] = kind;
    memory[at + 3] = memory[at + 4] = oid;
    memory[at + 7] = 10 * oid;
    memory[at + 4 + BUFFERS_WORD] = 1;
}

static void only_relations_are_read_in_either_minor_release(void **state G_GNUC_UNUSED)
{
    static struct event_buffer out;
    const struct relation_counts *found = (void *)out.payload;

    for (int has_generation = 0; has_generation <= 1; has_generation++) {
        memset(memory, 0, sizeof memory);
        memory[1] = address_of(50);
        add_entry(50, 100, RELATION_KIND, 7, has_generation);
        add_entry(100, 150, RELATION_KIND + 1, 8, has_generation);
        add_entry(150, 0, RELATION_KIND, 9, has_generation);
        assert_true(walk(RELATION_KIND, &out));
        assert_int_equal(out.event.payload_bytes, 2 * sizeof *found);
        assert_int_equal(found[0].read, 70);
        assert_int_equal(found[1].oid, 9);

        memory[151] = address_of(50);
        assert_false(walk(RELATION_KIND, &out));
        memory[151] = 0;
        assert_false(walk(RELATION_KIND, &out));
    }
}

/* Most words point into the same memory, so that the walks go on, and in circles. */
static void random_memory_ends_every_walk_and_names_nothing(void **state G_GNUC_UNUSED)
{
    static struct event_buffer out;
    g_autoptr(GRand) random = g_rand_new_with_seed(1);
    struct build build = {.relation_cache = address_of(0)};
    struct server server = {.build = &build};
    struct pg_relation relation;

    for (int round = 0; round < ROUNDS; round++) {
        for (unsigned i = 0; i < WORDS; i++)
            memory[i] = g_rand_int_range(random, 0, 4)
                            ? address_of(g_rand_int_range(random, 0, WORDS - 32))
                            : (uint64_t)g_rand_int_range(random, 0, 4);
        server.major = 13 + round % 6;
        walk(server.major >= 15 ? RELATION_KIND : 0, &out);
        assert_true(out.event.payload_bytes <=
                    EVENT_MAX_RELATIONS * sizeof(struct relation_counts));
        assert_false(relcache_lookup(&server, getpid(), 16384, &relation));
    }
}

static void add_evidence(struct tally *tally, enum evidence_measure measure, const char *name,
                         struct item figures)
{
    item_merge(tally_item(tally, ITEM_EVIDENCE, g_intern_string(name), measure), &figures);
}

/* Exact counts are the server's own, and stay as they are. */
static void a_sampled_index_reads_as_many_tuples_as_it_fetches(void **state G_GNUC_UNUSED)
{
    for (uint64_t factor = 1; factor <= 10; factor *= 10) {
        g_autoptr(Recording) recording = recording_of(&(struct load){.us[ROW_CPU] = 100});
        struct scope *statement = add_scope(recording, "statement", "select k");
        g_autoptr(Work) work = NULL;

        add_evidence(&statement->tally, EVIDENCE_WORK, work_counter_name(WORK_BUFFER_HITS, false),
                     (struct item){.count = 1, .bytes = 4 * factor});
        add_evidence(&statement->tally, EVIDENCE_WORK, work_counter_name(WORK_BUFFER_READS, false),
                     (struct item){.count = 1});
        add_evidence(&statement->tally, EVIDENCE_WORK,
                     work_counter_name(WORK_TUPLE_COVERAGE, false),
                     (struct item){.count = 1, .bytes = 4});
        add_evidence(&statement->tally, EVIDENCE_TUPLES, "{\"name\":\"k\",\"index\":true}",
                     (struct item){.count = 1, .bytes = 9, .errors = 10, .ns = 4});
        work = work_of_statement(recording, statement);
        assert_near(work_relation(work, "k")->tuples_fetched, 10.0 * (double)factor, 1e-9);
        assert_near(work_relation(work, "k")->tuples_read, factor == 1 ? 9 : 100, 1e-9);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(only_relations_are_read_in_either_minor_release),
        cmocka_unit_test(random_memory_ends_every_walk_and_names_nothing),
        cmocka_unit_test(a_sampled_index_reads_as_many_tuples_as_it_fetches),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
