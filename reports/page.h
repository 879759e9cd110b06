/* Lays text out in 80 columns. Text must be valid UTF-8, as all of a recording's is. */
#pragma once

#include <glib.h>
#include <stdio.h>

#define PAGE_COLUMNS 80

/* `text`, cut to at most `columns` with "..." at its end. Caller frees. */
char *page_cut(const char *text, int columns);

/* Cut, or padded with spaces, to exactly `columns`. */
void page_cell(FILE *out, const char *text, int columns);

/* Cut to `columns`, and ends the line. */
void page_last_cell(FILE *out, const char *text, int columns);

/* Breaks lines between words. The first starts with `lead`, and the rest are indented to match. */
G_GNUC_PRINTF(3, 4) void page_paragraph(FILE *out, const char *lead, const char *format, ...);

/* Ends the line with a bar of up to `columns` marks. */
void page_bar(FILE *out, double fraction, int columns);
