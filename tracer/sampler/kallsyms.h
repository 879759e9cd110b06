/* The kernel's functions, from /proc/kallsyms. */
#pragma once

#include "tracer/sampler/function_table.h"

/* Whether we are shown their addresses. Quick. */
bool kallsyms_visible(void);

/* Takes tens of milliseconds, most of them the kernel's. */
void kallsyms_add_functions(struct function_table *table);
