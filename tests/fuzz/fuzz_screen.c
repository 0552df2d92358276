/* The ClientHello, head and chunk parsers as a tunnel drives them. The verdict must be the same
 * whether the bytes come at once or in pieces, and what passes must be the same bytes. */
#include <string.h>

#include "proxy/screen.h"

static bool agrees(const void *name, struct cursor host)
{
    return http_text_is(host, name);
}

static bool run(struct cursor in, size_t piece, struct buf *out)
{
    scoped(screen_free) struct screen screen = { agrees, "good" };
    struct error err;
    for (struct cursor part; cursor_slice(&in, piece < in.len ? piece : in.len, &part);) {
        if (!screen_feed(&screen, part, out, &err))
            return false;
        if (cursor_empty(&part))
            break;
    }
    return true;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct cursor in = { (const char *)data, size };
    scoped_buf struct buf whole = { 0 }, pieces = { 0 };
    bool passed = run(in, size, &whole);
    if (run(in, 1 + size % 7, &pieces) != passed)
        abort();
    if (passed && size > 0 &&
        (whole.len != size || pieces.len != size || memcmp(whole.data, pieces.data, size) != 0))
        abort();
    return 0;
}
