#include "reports/page.h"

#include <math.h>
#include <string.h>

#define ELLIPSIS "..."

static int width_of_character(const char *at)
{
    gunichar c = g_utf8_get_char(at);

    return g_unichar_iszerowidth(c) ? 0 : 1 + g_unichar_iswide(c);
}

static int width_of(const char *text)
{
    int width = 0;

    for (; *text; text = g_utf8_next_char(text))
        width += width_of_character(text);
    return width;
}

/* Where the longest start of `text` that fits in `columns` ends. */
static const char *fit(const char *text, int columns)
{
    while (*text && (columns -= width_of_character(text)) >= 0)
        text = g_utf8_next_char(text);
    return text;
}

char *page_cut(const char *text, int columns)
{
    if (!*fit(text, columns))
        return g_strdup(text);
    return g_strdup_printf("%.*s" ELLIPSIS,
                           (int)(fit(text, columns - (int)strlen(ELLIPSIS)) - text), text);
}

void page_cell(FILE *out, const char *text, int columns)
{
    g_autofree char *cut = page_cut(text, columns);

    fprintf(out, "%s%*s", cut, columns - width_of(cut), "");
}

void page_last_cell(FILE *out, const char *text, int columns)
{
    g_autofree char *cut = page_cut(text, columns);

    fprintf(out, "%s\n", cut);
}

void page_paragraph(FILE *out, const char *lead, const char *format, ...)
{
    int indent = width_of(lead);
    g_autofree char *text = NULL;
    va_list arguments;

    va_start(arguments, format);
    text = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    for (const char *line = text; *line; lead = "") {
        const char *end = fit(line, PAGE_COLUMNS - indent);
        const char *space = *end ? memrchr(line, ' ', end - line + 1) : NULL;

        end = space && space > line ? space : end;
        fprintf(out, "%-*s%.*s\n", indent, lead, (int)(end - line), line);
        line = end + strspn(end, " ");
    }
}

void page_bar(FILE *out, double fraction, int columns)
{
    int marks = isfinite(fraction) ? (int)lround(CLAMP(fraction, 0, 1) * columns) : 0;

    if (marks)
        fputs("  ", out);
    while (marks-- > 0)
        fputc('#', out);
    fputc('\n', out);
}
