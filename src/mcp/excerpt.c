#include "mcp/excerpt.h"

#include <inttypes.h>
#include <sys/param.h>

#include "base/text.h"
#include "base/wire.h"

void excerpt_add(struct excerpt *excerpt, struct cursor bytes)
{
    struct cursor first;
    if (cursor_slice(&bytes, MIN(bytes.len, EXCERPT_HEAD - excerpt->head.len), &first))
        buf_add(&excerpt->head, first.data, first.len);
    buf_add(&excerpt->tail, bytes.data, bytes.len);
    size_t excess = excerpt->tail.len - MIN(excerpt->tail.len, EXCERPT_TAIL);
    buf_consume(&excerpt->tail, excess);
    excerpt->omitted += excess;
}

void excerpt_free(struct excerpt *excerpt)
{
    buf_free(&excerpt->head);
    buf_free(&excerpt->tail);
}

size_t excerpt_sound_len(struct cursor text)
{
    struct cursor rest = text;
    for (size_t len = 1; len > 0 && cursor_skip(&rest, len = text_utf8_len(rest.data, rest.len));)
        continue;
    return text.len - rest.len;
}

json_t *excerpt_text(const struct excerpt *excerpt)
{
    scoped_buf struct buf whole = { 0 }, text = { 0 };
    buf_add(&whole, excerpt->head.data, excerpt->head.len);
    if (excerpt->omitted > 0)
        buf_printf(&whole, "\n[cordon: %" PRIu64 " bytes left out]\n", excerpt->omitted);
    buf_add(&whole, excerpt->tail.data, excerpt->tail.len);
    for (struct cursor rest = buf_view(&whole), sound;
         cursor_slice(&rest, excerpt_sound_len(rest), &sound);) {
        buf_add(&text, sound.data, sound.len);
        if (!cursor_skip(&rest, 1))
            break;
        buf_add_text(&text, "\xef\xbf\xbd");
    }
    return json_stringn(text.data, text.len);
}
