/* Folded stacks: frames from the outermost in, joined by semicolons, and then a count. */
#include "reports/formats.h"

#include <string.h>

static gboolean write_line(void *line, void *samples, void *out)
{
    fprintf(out, "%s %zu\n", (char *)line, GPOINTER_TO_SIZE(samples));
    return false;
}

static int compare_lines(const void *a, const void *b, void *unused G_GNUC_UNUSED)
{
    return strcmp(a, b);
}

static char *fold(const struct sampled_stack *stack)
{
    GString *line = g_string_new(NULL);

    for (guint i = stack->frames->len; i-- > 0;) {
        const struct frame *frame = stack->frames->pdata[i];
        size_t start = line->len;

        /* flamegraph.pl colours kernel frames by this suffix. */
        g_string_append_printf(line, "%s%s", frame->name, frame->kernel ? "_[k]" : "");
        g_strdelimit(line->str + start, ";", ':');
        g_string_append(line, i ? ";" : "");
    }
    return g_string_free(line, false);
}

bool write_folded(FILE *out, const struct recording *recording,
                  const struct report_options *options G_GNUC_UNUSED, GError **error)
{
    g_autoptr(GTree) lines = g_tree_new_full(compare_lines, NULL, g_free, NULL);

    if (!recording->stacks->len)
        return failed(error, "the recording has no CPU samples; %s",
                      recording->facts.sample_period_ns > 0
                          ? "record for longer, or with a higher -F"
                          : "sampling was off, or refused for a reason that the text report gives");
    for (guint i = 0; i < recording->stacks->len; i++) {
        const struct sampled_stack *stack =
            &g_array_index(recording->stacks, struct sampled_stack, i);
        char *line = fold(stack);
        size_t before = GPOINTER_TO_SIZE(g_tree_lookup(lines, line));

        g_tree_insert(lines, line, GSIZE_TO_POINTER(before + stack->samples));
    }
    g_tree_foreach(lines, write_line, out);
    return true;
}
