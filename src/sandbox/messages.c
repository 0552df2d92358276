#include "sandbox/messages.h"

#include <endian.h>

void buf_put_error(struct buf *out, const struct error *err)
{
    buf_put_string(out, err->code);
    buf_put_string(out, err->message);
    buf_put_string(out, err->hint);
}

bool cursor_error(struct cursor *in, struct error *ret)
{
    const char *code, *message, *hint;
    if (!cursor_string(in, &code) || !cursor_string(in, &message) || !cursor_string(in, &hint))
        return false;
    error_set(ret, code, "%s", message);
    error_set_hint(ret, "%s", hint);
    return true;
}

struct cursor numbers_to_body(uint32_t *numbers, size_t count)
{
    for (size_t i = 0; i < count; i++)
        numbers[i] = htobe32(numbers[i]);
    return (struct cursor){ (const char *)numbers, count * sizeof *numbers };
}
