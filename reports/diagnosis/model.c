#include "reports/diagnosis/model.h"

#include <math.h>

/* Two limits that are near each other both bite. The higher this is, the sharper the corner. */
#define CORNER 4

struct model model_of(const struct recording *recording, const struct verdict *verdict)
{
    const struct tally *total = recording->total;
    struct group_commit group = group_commit_of(recording);
    struct cpu_use use = cpu_use_of(recording);
    double rate = throughput(recording), flushes = group.by_backends + group.by_wal_writer;
    struct model model = {
        .clients = fmax(round(verdict->bottleneck == ROW_IDLE ? busy_backends(recording)
                                                              : mean_backends(recording)),
                        1),
        .cores = isnan(use.cores) ? 1 : use.cores,
        .cpu_ns = per_transaction(total, on_cpu_ns(total)) + fmax(use.clients, 0) / rate * 1e9,
        .flushing = fmin(count_per_transaction(total, COUNT_WAITED_COMMITS), 1),
        .standby_ns = row_ns(total, ROW_REPLICATION),
        .connect_ns = row_ns(total, ROW_CONNECT),
        .client_rate = use.client_thread > 0 ? rate / (use.client_thread - use.client_thread_queued)
                                             : INFINITY,
        .serial = verdict->busy == ROW_LOCK,
    };

    if (model.flushing > 0 && flushes > 0) {
        model.flush_ns = group.flush_ns + row_ns_everywhere(recording, ROW_WAL_WRITE) / flushes;
        model.delay_ns = (double)total->row_ns[ROW_COMMIT_DELAY] / flushes;
    }
    for (enum row row = ROW_REPLICATION + 1; row < ROW_COUNT; row++)
        if (row != ROW_TRACER && row != ROW_CPU_QUEUE && row != ROW_CONNECT &&
            !(row == ROW_LOCK && model.serial) && !(row == ROW_IDLE && verdict->bottleneck == row))
            model.work_ns += row_ns(total, row);
    return model;
}

double model_commit_ns(const struct model *model)
{
    double own_ns = model->flush_ns + model->delay_ns, away_ns, others;

    if (model->serial || model->flushing == 0 || own_ns == 0)
        return model->flushing * own_ns + model->standby_ns;
    /*
     * A commit that arrives during another's flush waits out the rest of it. A client that is back
     * at once has just missed one and waits out all of it; one that stays away, half on average.
     */
    away_ns = (model->work_ns + model->connect_ns + model->standby_ns) / model->flushing;
    others = fmin((model->clients - 1) * own_ns / (own_ns + away_ns), 1);
    return model->flushing * (own_ns + others * fmax(own_ns - away_ns, own_ns / 2)) +
           model->standby_ns;
}

double model_rate(const struct model *model)
{
    double cycle_ns = model->work_ns + model->connect_ns + model_commit_ns(model);
    double clients = model->serial ? 1 : model->clients;
    double free_rate = clients / cycle_ns * 1e9;
    double cpu_rate = fmin(model->cores / model->cpu_ns * 1e9, model->client_rate);

    /* With a core for each client nobody queues, and the cycle already holds the CPU time. */
    if (clients <= model->cores)
        return fmin(free_rate, cpu_rate);
    return pow(pow(free_rate, -CORNER) + pow(cpu_rate, -CORNER), -1.0 / CORNER);
}
