/*
 * Errors are GErrors whose message is ready for the user: what was tried, why it failed and what
 * to do. A function that can fail takes a last argument `GError **` and returns false or NULL.
 */
#pragma once

#include <glib.h>
#include <stdbool.h>

/* Sets *error, which may be NULL. Returns false, for `return failed(error, ...)`. */
#define failed(error, ...)                                                                         \
    (g_set_error(error, g_quark_from_static_string("pgtxprof"), 0, __VA_ARGS__), false)
