#include "analysis/work.h"

#include <math.h>
#include <string.h>

#include "base/json_member.h"
#include "profile/evidence.h"
#include "profile/work_counter.h"

/* The share of a statement's time that polls must have covered to be scaled to the whole of it. */
#define LEAST_POLLED_SHARE 0.25

/* Windows see little of a long statement, so above this share the polls are better. */
#define PREFERRED_POLLED_SHARE 0.5

static const struct item *find_counter(const struct tally *tally, enum work_counter counter,
                                       bool is_polled)
{
    static const struct item none;

    EVIDENCE_FOREACH (item, tally, EVIDENCE_WORK)
        if (strcmp(item->name, work_counter_name(counter, is_polled)) == 0)
            return item;
    return &none;
}

static double amount(const struct tally *tally, enum work_counter counter, bool is_polled)
{
    const struct item *item = find_counter(tally, counter, is_polled);

    return item->count ? (double)item->bytes : NAN;
}

static void read_counters(struct work *work, const struct tally *tally, bool is_polled,
                          double factor)
{
    work->buffer_hits = factor * amount(tally, WORK_BUFFER_HITS, is_polled);
    work->buffer_reads = factor * amount(tally, WORK_BUFFER_READS, is_polled);
    work->buffers_dirtied = factor * amount(tally, WORK_BUFFERS_DIRTIED, is_polled);
    work->subtransactions = factor * amount(tally, WORK_SUBTRANSACTIONS, is_polled);
    if (is_polled)
        work->full_page_images = factor * amount(tally, WORK_FULL_PAGE_IMAGES, true);
}

static double polled_running_share(const struct tally *tally)
{
    double running_ns = (double)tally_busy_ns(tally) - (double)tally->row_ns[ROW_CLIENT];

    return MIN((double)find_counter(tally, WORK_BUFFER_HITS, true)->ns / MAX(running_ns, 1), 1);
}

static void add_relation(GArray *relations, const struct relation_work *part)
{
    for (guint i = 0; i < relations->len; i++) {
        struct relation_work *sum = &g_array_index(relations, struct relation_work, i);

        if (sum->oid != part->oid || (sum->name != part->name && sum->name && part->name) ||
            (!sum->oid && sum->name != part->name))
            continue;
        sum->name = sum->name ?: part->name;
        sum->table = sum->table ?: part->table;
        sum->is_index |= part->is_index;
        sum->scans += part->scans;
        sum->tuples_read += part->tuples_read;
        sum->tuples_fetched += part->tuples_fetched;
        sum->buffers += part->buffers;
        return;
    }
    g_array_append_vals(relations, part, 1);
}

static int most_buffers_first(const void *left, const void *right)
{
    const struct relation_work *a = left, *b = right;

    if (a->buffers != b->buffers)
        return a->buffers > b->buffers ? -1 : 1;
    return g_strcmp0(a->name, b->name);
}

/* Temporary tables use no shared buffers, so a statement on those alone is scaled by executions. */
static double find_coverage(const struct work *work, const struct item *covered)
{
    if (work_buffers(work) > 0)
        return (double)covered->bytes / work_buffers(work);
    return work_buffers(work) == 0 && work->executions > 0
               ? MIN((double)covered->count / work->executions, 1)
               : NAN;
}

static struct relation_work relation_of(const struct item *item)
{
    json_auto_t *subject = evidence_subject(item);

    return (struct relation_work){.name = subject ? text_in(subject, "name")
                                                  : g_intern_string(OTHER_EVIDENCE),
                                  .table = text_in(subject, "table"),
                                  .oid = (uint32_t)integer_in(subject, "oid"),
                                  .is_index = flag_in(subject, "index"),
                                  .scans = (double)item->count,
                                  .tuples_read = (double)item->bytes,
                                  .tuples_fetched = (double)item->errors,
                                  .buffers = (double)item->ns};
}

/*
 * A new backend's first executions are always read, and fill its caches from the catalogs. So the
 * catalogs may have anything from their share in the sample to no more than the sample holds, and
 * the number of executions decides.
 */
static void scale_relations(struct work *work, const struct item *covered, double coverage)
{
    const struct relation_work *catalogs = work_relation(work, SYSTEM_CATALOGS);
    double in_catalogs = catalogs ? catalogs->buffers : 0;
    double in_others = (double)covered->bytes - in_catalogs;
    double factor = 1 / coverage, catalog_factor = factor;

    if (coverage < 1 && in_catalogs > 0 && in_others > 0 && work->executions > 0) {
        factor = CLAMP(work->executions / (double)MAX(covered->count, 1), factor,
                       (work_buffers(work) - in_catalogs) / in_others);
        catalog_factor = (work_buffers(work) - factor * in_others) / in_catalogs;
    }
    for (guint i = 0; i < work->relations->len; i++) {
        struct relation_work *each = &g_array_index(work->relations, struct relation_work, i);
        double by = each == catalogs ? catalog_factor : factor;

        each->scans *= by;
        each->tuples_read *= by;
        each->tuples_fetched *= by;
        each->buffers *= by;
        /* A sample can begin between the read of an index entry and the fetch of its row. */
        if (each->is_index && (work->is_estimate || coverage < 1))
            each->tuples_read = MAX(each->tuples_read, each->tuples_fetched);
    }
}

static void read_relations(struct work *work, const struct tally *tally)
{
    const struct item *covered = find_counter(tally, WORK_TUPLE_COVERAGE, false);
    double coverage = find_coverage(work, covered);

    if (!(coverage > 0))
        return;
    work->relations = g_array_new(false, false, sizeof(struct relation_work));
    work->relations_coverage = MIN(coverage, 1);
    EVIDENCE_FOREACH (item, tally, EVIDENCE_TUPLES) {
        struct relation_work relation = relation_of(item);

        add_relation(work->relations, &relation);
    }
    scale_relations(work, covered, coverage);
    g_array_sort(work->relations, most_buffers_first);
}

static int most_often_first(const void *left, const void *right)
{
    const struct item *a = *(void *const *)left, *b = *(void *const *)right;

    if (a->count != b->count)
        return a->count > b->count ? -1 : 1;
    return strcmp(a->name, b->name);
}

static void read_query_ids(struct work *work, const struct tally *tally)
{
    g_autoptr(GPtrArray) items = g_ptr_array_new();

    EVIDENCE_FOREACH (item, tally, EVIDENCE_QUERY_ID)
        g_ptr_array_add(items, item);
    g_ptr_array_sort(items, most_often_first);
    for (guint i = 0; i < items->len; i++) {
        json_auto_t *subject = evidence_subject(items->pdata[i]);
        int64_t id = json_integer_value(subject);

        if (id)
            g_array_append_val(work->query_ids, id);
    }
}

static struct work *work_new(void)
{
    struct work work = {NAN,
                        NAN,
                        NAN,
                        NAN,
                        NAN,
                        NAN,
                        NAN,
                        .relations_coverage = NAN,
                        .query_ids = g_array_new(false, false, sizeof(int64_t))};

    return g_memdup2(&work, sizeof work);
}

struct work *work_of_statement(const struct recording *recording, const struct scope *statement)
{
    const struct tally *tally = &statement->tally;
    const struct item *traced = find_counter(tally, WORK_BUFFER_HITS, false);
    const struct item *rows = find_counter(tally, WORK_ROWS, false);
    bool has_polls = recording->facts.polled_ns > 0;
    double polled = polled_running_share(tally);
    struct work *work = work_new();

    if (!has_polls || traced->count) {
        work->executions = (double)tally->counts[COUNT_EXECUTIONS];
        work->full_page_images = (double)tally->counts[COUNT_FULL_PAGE_IMAGES];
    }
    if (polled >= (traced->count ? PREFERRED_POLLED_SHARE : LEAST_POLLED_SHARE))
        read_counters(work, tally, true, 1 / polled);
    else
        read_counters(work, tally, false, 1);
    /* In a pipeline only the last tag is seen, and a statement that fails has none. */
    if (rows->count)
        work->rows = (double)rows->bytes;
    if (rows->count && (has_polls || tally->counts[COUNT_PIPELINED]))
        work->rows *= MAX(work->executions / (double)rows->count, 1);
    work->is_estimate = has_polls || traced->errors || work->rows > (double)rows->bytes;
    read_relations(work, tally);
    read_query_ids(work, tally);
    return work;
}

static void add_known(double *sum, double part)
{
    if (!isnan(part))
        *sum = isnan(*sum) ? part : *sum + part;
}

static void add_work(struct work *sum, const struct work *part)
{
    add_known(&sum->executions, part->executions);
    add_known(&sum->buffer_hits, part->buffer_hits);
    add_known(&sum->buffer_reads, part->buffer_reads);
    add_known(&sum->buffers_dirtied, part->buffers_dirtied);
    add_known(&sum->rows, part->rows);
    add_known(&sum->subtransactions, part->subtransactions);
    sum->is_estimate |= part->is_estimate;
    if (part->relations && !sum->relations)
        sum->relations = g_array_new(false, false, sizeof(struct relation_work));
    RELATION_WORK_FOREACH (relation, part)
        add_relation(sum->relations, relation);
}

struct work *work_of_recording(const struct recording *recording)
{
    struct work *sum = work_new();
    double covered = 0;

    for (guint i = 0; i < recording->statements->len; i++) {
        g_autoptr(Work) part = work_of_statement(recording, SCOPE_AT(recording->statements, i));

        add_work(sum, part);
        covered += part->relations ? part->relations_coverage * work_buffers(part) : 0;
    }
    /* Polls count all the buffers of lasting backends, though they can divide few of them. */
    if (recording->facts.polled_ns > 0 && !(sum->executions > 0)) {
        read_counters(sum, recording->total, true, 1);
        sum->is_estimate = true;
    }
    sum->full_page_images = (double)recording->total->counts[COUNT_FULL_PAGE_IMAGES];
    if (sum->relations) {
        sum->relations_coverage = work_buffers(sum) > 0 ? MIN(covered / work_buffers(sum), 1) : 1;
        g_array_sort(sum->relations, most_buffers_first);
    }
    return sum;
}

void work_free(struct work *work)
{
    if (!work)
        return;
    g_clear_pointer(&work->relations, g_array_unref);
    g_array_unref(work->query_ids);
    g_free(work);
}

double work_buffers(const struct work *work)
{
    return work->buffer_hits + work->buffer_reads;
}

const struct relation_work *work_relation(const struct work *work, const char *name)
{
    RELATION_WORK_FOREACH (relation, work)
        if (name && g_strcmp0(relation->name, name) == 0)
            return relation;
    return NULL;
}

static void append_amount(GString *text, double amount, const char *noun, const char *rest)
{
    const double least = 0.005;

    if (!(amount >= least))
        return;
    g_string_append_printf(text, "%s%s %s%s%s", text->len ? ", " : "",
                           fabs(amount - round(amount)) < least ? COUNT(amount) : AMOUNT(amount),
                           noun, fabs(amount - 1) < least ? "" : "s", rest);
}

char *work_phrase(const struct work *work)
{
    const struct relation_work *most_read = NULL;
    double times = work->executions > 1 ? work->executions : 1;
    g_autoptr(GString) text = g_string_new(NULL);

    if (isnan(work_buffers(work)))
        return NULL;
    RELATION_WORK_FOREACH (each, work)
        if (each->name && each->name[0] != '<' &&
            (!most_read || each->tuples_read > most_read->tuples_read))
            most_read = each;
    if (work->rows == 0)
        g_string_append(text, "no rows");
    append_amount(text, work->rows / times, "row", "");
    if (most_read) {
        g_autofree char *source = g_strconcat(
            " read from ", most_read->name,
            work->relations_coverage < 1 && !work->is_estimate ? " (estimated)" : "", NULL);

        append_amount(text, most_read->tuples_read / times, "tuple", source);
    }
    append_amount(text, work->buffer_hits / times, "buffer", " hit");
    append_amount(text, work->buffer_reads / times, "buffer", " read");
    append_amount(text, work->buffers_dirtied / times, "buffer", " dirtied");
    append_amount(text, work->full_page_images / times, "full-page image", "");
    append_amount(text, work->subtransactions / times, "subtransaction", "");
    if (!text->len)
        return NULL;
    return g_strdup_printf("%s%s: %s.", times > 1 ? "Each" : "In all",
                           work->is_estimate ? " (estimated)" : "", text->str);
}
