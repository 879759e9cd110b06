#include "tracer/sampler/frame_name.h"

#include <glib.h>
#include <string.h>

static gboolean is_printable(gunichar character)
{
    /* Line and paragraph separators count as printable in GLib. */
    return character != ';' && g_unichar_validate(character) && g_unichar_isprint(character) &&
           (character == ' ' || !g_unichar_isspace(character));
}

char *frame_name_printable(const char *text)
{
    GString *name = g_string_new(NULL);

    while (*text) {
        gunichar character = g_utf8_get_char_validated(text, -1);
        const char *next = g_unichar_validate(character) ? g_utf8_next_char(text) : text + 1;

        if (name->len + (next - text) > MAX_FRAME_NAME_BYTES)
            break;
        g_string_append_unichar(name, is_printable(character) ? character : '?');
        text = next;
    }
    return g_string_free(name, FALSE);
}

char *frame_name_of_symbol(const char *symbol)
{
    /* No C or mangled C++ name holds either character, so there is no list of suffixes to keep. */
    size_t length = strcspn(symbol, ".@");
    g_autofree char *stem = g_strndup(symbol, length > 0 ? length : strlen(symbol));

    return frame_name_printable(stem);
}
