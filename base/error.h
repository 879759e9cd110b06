/*
 * Errors are GErrors whose message is ready for the user: what was tried, why it failed and what
 * to do. A function that can fail takes a last argument `GError **` and returns false or NULL.
 */
#pragma once

#include <glib.h>
#include <stdbool.h>

/* `error` may be NULL. */
#define set_error(error, ...)                                                                      \
    g_set_error(error, g_quark_from_static_string("pgtxprof"), 0, __VA_ARGS__)

/* For `return failed(error, ...)`. */
#define failed(error, ...) (set_error(error, __VA_ARGS__), false)
