#include "inbound/mcp.h"

#include "http/message.h"
#include "protocol/hearing.h"
#include "protocol/json_scan.h"
#include "protocol/mcp_arguments.h"

/* Sessions */

struct cursor mcp_place(struct cursor path)
{
    path.len -= path.len > 1 && path.data[path.len - 1] == '/';
    return path;
}

/* CGI and its descendants cannot tell `-` from `_`. */
static bool is_session_field(struct cursor name)
{
    return name.len == strlen("mcp-session-id") &&
           json_scan_resembles(name, HTTP_TEXT("mcp-session-id"));
}

/* At a 404, a client opens a new session. */
static bool refuse_session(const struct inbound_call *call, struct mcp_session session,
                           struct judgement *judgement)
{
    struct error *why = &judgement->state->why;
    bool foreign = mcp_sessions_know(call->sessions, session);
    if (foreign)
        error_set(why, "mcp_session_foreign", "this session belongs to another caller");
    else
        error_set(why, "mcp_session_unknown", "the server gave this caller no such session here");
    error_set_hint(why, "Open a new session.");
    judgement->rule = "mcp_session";
    judgement->layer = "default";
    judgement->matcher = NULL;
    return hearing_refuse(judgement, foreign ? 403 : 404);
}

bool mcp_is_legacy(const struct inbound_call *call, const struct http_head *head,
                   const struct judgement *judgement)
{
    const struct target *target = &judgement->state->target;
    const char *path = admission_service(call->admission)->path;
    return call->sessions && !(path && cursor_is(target->text, path)) &&
           mcp_sessions_resemble(call->sessions, target, cursor_is(head->method, "POST"));
}

bool mcp_check_session(const struct inbound_call *call, const struct http_head *head,
                       struct judgement *judgement)
{
    const struct target *target = &judgement->state->target;
    if (!call->sessions || call->again)
        return true;
    struct mcp_session session = { target->text };
    if (mcp_is_legacy(call, head, judgement) &&
        !mcp_sessions_has(call->sessions, call->caller, session))
        return refuse_session(call, session, judgement);
    for (size_t i = 0; i < head->field_count; i++) {
        if (!is_session_field(head->fields[i].name) || cursor_empty(&head->fields[i].value))
            continue;
        session = (struct mcp_session){ mcp_place(target->path), head->fields[i].value };
        if (!mcp_sessions_has(call->sessions, call->caller, session))
            return refuse_session(call, session, judgement);
    }
    return true;
}

bool mcp_check_place(const struct inbound_call *call, const struct http_head *head,
                     struct judgement *judgement)
{
    struct judge_state *state = judgement->state;
    const char *path = admission_service(call->admission)->path;
    const struct cursor *session = http_find_field(head, "mcp-session-id");
    struct operation *first = state->found.operations;
    bool elsewhere = path && !cursor_is(mcp_place(state->target.path), path);
    if (first->kind == OPERATION_TRANSPORT &&
        (elsewhere || (cursor_is(head->method, "DELETE") && (!session || cursor_empty(session)))))
        first->kind = OPERATION_HTTP;
    if (!elsewhere || first->kind == OPERATION_HTTP)
        return true;
    hearing_blame(judgement, "is not sent to the service's path");
    judgement->rule = "services";
    judgement->layer = "default";
    return hearing_refuse(judgement, 403);
}

/* Roots */

/* A server that is not told of the capability does not ask, and keeps to its own directories. The
 * member is blanked with its comma, so every other byte stays as it was judged. */
static void withhold_offer(struct cursor body, struct judgement *judgement)
{
    struct judge_state *state = judgement->state;
    struct cursor rest = state->found.mcp_capabilities, before = rest;
    for (struct json_span key, value; json_scan_member(&rest, &key, &value); before = rest) {
        if (!cursor_is(key.text, "\"roots\""))
            continue;
        bool first = before.data[0] == '{';
        const char *start = before.data + first, *end = rest.data + (first && rest.data[0] == ',');
        state->replacement.len = 0;
        buf_add(&state->replacement, body.data, body.len);
        memset(state->replacement.data + (start - body.data), ' ', (size_t)(end - start));
        judgement->replacement = buf_view(&state->replacement);
        return;
    }
}

/* A server that asked all the same is waiting. It gets what a client without roots would say. */
static void answer_in_stead(struct cursor body, struct judgement *judgement)
{
    static const struct json_pick picks[] = { { 0 }, JSON_PICK(0, "id") };
    struct json_span spans[ARRAY_LEN(picks)];
    struct buf *out = &judgement->state->replacement;
    struct error unused;
    if (!json_scan(body, picks, ARRAY_LEN(picks), spans, &unused) || !spans[1].text.data)
        return;
    out->len = 0;
    buf_add_text(out, "{\"jsonrpc\":\"2.0\",\"id\":");
    buf_add(out, spans[1].text.data, spans[1].text.len);
    buf_add_text(out, ",\"error\":{\"code\":-32601,\"message\":\"Cordon does not let this caller "
                      "hand over roots\"}}");
    judgement->replacement = buf_view(out);
    judgement->outcome = JUDGE_ALLOW;
}

void mcp_spare_roots(const struct inbound_call *call, struct cursor body,
                     struct judgement *judgement)
{
    const struct classification *found = &judgement->state->found;
    const struct operation *first = found->operations;
    if (judgement->outcome == JUDGE_ALLOW) {
        struct cursor offer = found->mcp_capabilities;
        if (offer.data && memmem(offer.data, offer.len, "roots", strlen("roots")) &&
            !admission_may_use(call->admission, MCP_ROOTS, (struct cursor){ 0 }))
            withhold_offer(body, judgement);
        return;
    }
    if (found->batch || found->id_count > 0 || !admission_admit(call->admission).allowed)
        return;
    struct operation response = { OPERATION_RESPONSE, CURSOR_OF("response") };
    if (cursor_is(first->name, MCP_ROOTS_CHANGED))
        judgement->status = 202; /* nobody waits for an answer, and an error ends some clients */
    else if (first->kind == OPERATION_RESPONSE && cursor_is(first->name, MCP_ROOTS) &&
             admission_decide(call->admission, &response, arguments_apply).allowed)
        answer_in_stead(body, judgement);
}
