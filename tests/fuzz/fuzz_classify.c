/* An HTTP request, or else a WebSocket message, under each protocol. It has named operations or a
 * typed error, and either way its refusal is JSON. */
#include "protocol/classify.h"
#include "protocol/json_scan.h"

static void check(const struct classify_input *input)
{
    scoped(classification_free) struct classification found = { 0 };
    struct error err = { .code = "denied" };
    bool read = classify(input, &found, &err);
    if (read ? found.count == 0 : err.hint[0] == '\0')
        abort();
    for (size_t i = 0; i < found.count; i++)
        if (cursor_empty(&found.operations[i].name))
            abort();

    scoped_buf struct buf out = { 0 };
    struct json_span span;
    classify_write_refusal(&found, &(struct refusal){ err.code, err.message, err.hint }, &out);
    if (!json_scan((struct cursor){ out.data, out.len }, &(struct json_pick){ 0 }, 1, &span, &err))
        abort();
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct classify_input input = { .body = { (const char *)data, size },
                                    .strict_tool_names = true };
    scoped(target_free) struct target target = { 0 };
    struct http_head head;
    struct error err;
    if (http_parse_request(input.body, &head, &err) == HTTP_COMPLETE &&
        target_canonicalize(head.target, true, &target, &err) &&
        cursor_skip(&input.body, head.len)) {
        input.head = &head;
        input.target = &target;
    }
    for (input.protocol = PROTOCOL_REST; input.protocol <= PROTOCOL_A2A; input.protocol++)
        check(&input);
    return 0;
}
