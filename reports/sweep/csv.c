/* A line for each cell. What is unknown is left empty. */
#include <math.h>

#include "base/text.h"
#include "reports/csv.h"
#include "reports/sweep/formats.h"

static void write_printable(FILE *out, const char *text)
{
    g_autofree char *line = g_strdelimit(g_strdup(text ? text : ""), "\n\t", ' ');
    g_autofree char *printable = text_printable(line);

    csv_write_text(out, printable);
}

static void write_line(FILE *out, const struct sweep *sweep, unsigned number)
{
    const struct cell *cell = &sweep->cells[number];
    struct centre rate = cell_rate(sweep, number);
    const double figures[] = {rate.median,
                              rate.median * cell_rows(sweep, number),
                              rate.low,
                              rate.high,
                              cell_rates(sweep, number)->len,
                              cell_p50_ns(sweep, number) / 1e3,
                              cell_p99_ns(sweep, number) / 1e3,
                              cell_flushes(cell)};
    const char *const texts[] = {row_name(cell_bottleneck(cell)), row_name(cell_cause(cell)),
                                 cell->wal_device, cell->wal_file_system, cell->failure};

    for (guint i = 0; i < sweep->grid->axes->len; i++) {
        write_printable(out, axis_value(AXIS_AT(sweep->grid, i), number));
        fputc(',', out);
    }
    for (size_t i = 0; i < G_N_ELEMENTS(figures); i++) {
        if (isfinite(figures[i]))
            fprintf(out, "%.9g", figures[i]);
        fputc(',', out);
    }
    for (size_t i = 0; i < G_N_ELEMENTS(texts); i++) {
        write_printable(out, texts[i]);
        fputc(i + 1 < G_N_ELEMENTS(texts) ? ',' : '\n', out);
    }
}

void sweep_write_csv(FILE *out, const struct sweep *sweep)
{
    for (guint i = 0; i < sweep->grid->axes->len; i++)
        fprintf(out, "%s,", AXIS_AT(sweep->grid, i)->name);
    fputs("per_second,rows_per_second,low,high,repeats,p50_us,p99_us,flushes_per_transaction,"
          "bottleneck,cause,wal_device,wal_file_system,error\n",
          out);
    for (unsigned cell = 0; cell < sweep->grid->cells; cell++)
        write_line(out, sweep, cell);
}
