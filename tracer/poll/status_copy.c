#include "tracer/poll/status_copy.h"

#include <string.h>

#include "attach/backend.h"

void status_copy_include(struct status_copy *copy, const struct status_mark *mark)
{
    if (!mark->address)
        return;
    copy->first = copy->entries++ ? MIN(copy->first, mark->address) : mark->address;
    copy->last = MAX(copy->last, mark->address);
}

void status_copy_read(struct status_copy *copy, const struct server *server, size_t most_bytes)
{
    size_t bytes = copy->last - copy->first + server->layout.status_state_offset + sizeof(guint32);

    if (!copy->entries || bytes > most_bytes)
        return;
    copy->bytes = g_malloc(bytes);
    if (!backend_read(server->postmaster, copy->first, copy->bytes, bytes))
        g_clear_pointer(&copy->bytes, g_free);
}

const char *status_copy_entry(const struct status_copy *copy, const struct status_mark *mark)
{
    return copy->bytes && mark->address >= copy->first && mark->address <= copy->last
               ? copy->bytes + (mark->address - copy->first)
               : NULL;
}

bool status_copy_is_unchanged(const struct status_copy *copy, const struct status_mark *mark)
{
    const char *entry = status_copy_entry(copy, mark);

    return entry && memcmp(entry, &mark->changes, sizeof mark->changes) == 0;
}

void status_copy_clear(struct status_copy *copy)
{
    g_free(copy->bytes);
    *copy = (struct status_copy){0};
}
