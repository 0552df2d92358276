/* A request to an MCP service, then a NUL and a stream of events. What goes on in place of a body,
 * a refusal and the decision input are all JSON. */
#include "../unit/inbound_rig.h"

#include "inbound/reply.h"
#include "protocol/json_scan.h"

static void check_json(struct cursor text)
{
    struct json_span whole;
    struct error err;
    if (!json_scan(text, NULL, 1, &whole, &err) && strcmp(err.code, "json_too_large") != 0)
        abort();
}

static void answer(struct reply_edit *edit, struct cursor events)
{
    static const char text[] =
        "HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\nMcp-Session-Id: 1\r\n\r\n";
    struct http_head head;
    struct cursor out;
    struct error err;
    if (http_parse_response(rig_view(text), &head, &err) != HTTP_COMPLETE ||
        !reply_edit_head(edit, &head, true, &err) ||
        (reply_edit_body(edit, events, &out, &err) && !reply_edit_end(edit, &out, &err)))
        abort();
}

static void judge(const struct inbound_call *call, struct http_head *head, struct cursor body,
                  struct cursor events)
{
    scoped_judgement struct judgement judgement = { 0 };
    scoped_buf struct buf out = { 0 };
    inbound_judge_head(call, head, &judgement);
    if (judgement.outcome == JUDGE_NEED_BODY)
        inbound_judge_body(call, head, body, &judgement);
    if (judgement.outcome == JUDGE_DENY)
        judge_write_refusal(&judgement, judgement.layer, 1, &out);
    else
        inbound_write_input(call, &judgement, 0, &out);
    check_json(buf_view(&out));
    if (judgement.outcome == JUDGE_DENY)
        return;
    if (judgement.replacement.data)
        check_json(judgement.replacement);
    else if (judgement.code)
        abort();
    struct reply_edit *edit = reply_edit_new(call, &judgement, head);
    if (edit)
        answer(edit, events);
    reply_edit_free(edit);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static struct rig rig;
    if (!rig.policy)
        rig = rig_new("allow: ['tools/call:a', 'resources/read:file:///a/*']");
    struct cursor events = { (const char *)data, size }, request = events;
    struct http_head head;
    struct error err;
    if (!cursor_until(&events, '\0', &request))
        events.len = 0;
    if (http_parse_request(request, &head, &err) != HTTP_COMPLETE ||
        !cursor_skip(&request, head.len))
        return 0;
    struct inbound_call call = { rig.admission, mcp_sessions_new(), BOX "a" };
    if (mcp_sessions_bind(call.sessions, call.caller,
                          (struct mcp_session){ CURSOR_OF("/m?sessionId=1") }))
        judge(&call, &head, request, events);
    mcp_sessions_free(call.sessions);
    return 0;
}
