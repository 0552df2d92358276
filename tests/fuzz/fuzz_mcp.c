/* Whatever an MCP client sends, the server writes only whole responses, the same ones however the
 * bytes were cut, and starts a tool only with arguments that pass again. Any output of a command
 * becomes text of a bounded size. */
#include <sys/param.h>

#include "base/text.h"
#include "base/wire.h"
#include "mcp/dialogue.h"
#include "mcp/excerpt.h"
#include "mcp/schema.h"

static bool start(struct tool_call *call, const char *tool, const json_t *arguments,
                  struct error *err)
{
    scoped_json json_t *name = json_string(tool), *again = json_deep_copy(arguments);
    if (!schema_admit(schema_find(name), again, err) || !json_equal(again, arguments))
        abort();
    return true;
}

static void cancel(struct tool_call *call)
{
    if (call->work || call->reply)
        abort();
    call->work = call;
}

static void converse(struct cursor bytes, size_t piece, struct buf *ret)
{
    scoped(dialogue_free) struct dialogue dialogue = { "", start, cancel };
    scoped_json json_t *outcome = json_object();
    for (struct cursor next; bytes.len > 0 && cursor_slice(&bytes, MIN(piece, bytes.len), &next);)
        dialogue_hear(&dialogue, next);
    if (dialogue.call_count > DIALOGUE_MAX_CALLS)
        abort();
    while (!LIST_EMPTY(&dialogue.calls))
        dialogue_finish(&dialogue, LIST_FIRST(&dialogue.calls), outcome);
    buf_add(ret, dialogue.out.data, dialogue.out.len);
}

static void check_response(const json_t *response)
{
    const json_t *id = json_object_get(response, "id");
    const json_t *error = json_object_get(response, "error");
    bool sound = error ? json_get_integer(error, "code") < 0 && json_get_string(error, "message")
                       : json_is_object(json_object_get(response, "result")) &&
                             (json_is_string(id) || json_is_integer(id));
    if (!sound || json_object_size(response) != (id ? 3 : 2))
        abort();
}

static void check_lines(struct cursor out)
{
    for (struct cursor line; cursor_until(&out, '\n', &line);) {
        scoped_json json_t *said = json_loadb(line.data, line.len, JSON_ALLOW_NUL, NULL);
        if (json_array_size(said) == 0)
            check_response(said);
        for (size_t i = 0; i < json_array_size(said); i++)
            check_response(json_array_get(said, i));
    }
    if (out.len > 0)
        abort();
}

static void check_excerpt(struct cursor bytes)
{
    scoped(excerpt_free) struct excerpt excerpt = { 0 };
    excerpt_add(&excerpt, bytes);
    scoped_json json_t *text = excerpt_text(&excerpt);
    struct cursor shown = { json_string_value(text), json_string_length(text) };
    bool fits = bytes.len <= EXCERPT_HEAD + EXCERPT_TAIL;
    if (!text || excerpt.head.len + excerpt.omitted + excerpt.tail.len != bytes.len ||
        cursor_equal(shown, bytes) != (fits && text_is_utf8(bytes.data, bytes.len)))
        abort();
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct cursor bytes = { (const char *)data, size };
    scoped_buf struct buf whole = { 0 }, pieces = { 0 };
    converse(bytes, SIZE_MAX, &whole);
    converse(bytes, 1 + size % 7, &pieces);
    if (!cursor_equal(buf_view(&whole), buf_view(&pieces)))
        abort();
    check_lines(buf_view(&whole));
    check_excerpt(bytes);
    return 0;
}
