/* Every call starts from the admission again, so a new revision holds from the next one on. */
#include "inbound/judge.h"

#include "base/text.h"
#include "inbound/detour.h"
#include "inbound/mcp.h"
#include "policy/inspection.h"
#include "protocol/hearing.h"
#include "protocol/mcp_arguments.h"

/* Outcomes. Each step returns whether to go on. */

static void cite(struct judgement *judgement, const struct admission_verdict *verdict)
{
    judgement->rule = verdict->rule;
    judgement->layer = verdict->layer;
    judgement->matcher = verdict->matcher;
}

static bool deny(struct judgement *judgement, const struct admission_verdict *verdict)
{
    cite(judgement, verdict);
    hearing_blame(judgement, verdict->reason);
    error_set_hint(&judgement->state->why,
                   "The `inbound_policy` of the sandbox that was called decides this.");
    return hearing_refuse(judgement, judgement->overruled_status ?: 403);
}

static struct admission_verdict begin(const struct inbound_call *call, const struct http_head *head,
                                      struct judgement *judgement)
{
    struct admission_verdict admitted = admission_admit(call->admission);
    hearing_begin(judgement, admission_service(call->admission)->protocol ?: PROTOCOL_REST, head,
                  admitted.rule);
    judgement->layer = admitted.layer;
    judgement->body_limit = INSPECTION_BODY_BYTES;
    judgement->websocket = false;
    return admitted;
}

/* Calls that are not read */

static bool is_read(const struct inbound_call *call)
{
    return admission_service(call->admission)->protocol != PROTOCOL_TCP &&
           (call->read_all || admission_has_entries(call->admission));
}

static void pass_unread(const struct inbound_call *call, const struct http_head *head,
                        struct judgement *judgement)
{
    struct admission_verdict admitted = begin(call, head, judgement);
    judgement->target = head->target;
    judgement->subject = http_target_path(head->target);
    if (!(admitted.allowed || deny(judgement, &admitted)) || !hearing_check_switch(judgement, head))
        return;
    judgement->websocket = http_find_field(head, "upgrade") != NULL;
    if (judgement->protocol == PROTOCOL_MCP && hearing_read_target(judgement, head->target, true))
        mcp_check_session(call, head, judgement);
}

/* Calls that are */

static bool check_upgrade(const struct http_head *head, struct judgement *judgement)
{
    struct error *why = &judgement->state->why;
    if (!http_find_field(head, "upgrade") && !http_text_is(head->method, "CONNECT"))
        return true;
    error_set(why, "upgrade_refused",
              "a service whose calls are judged takes no upgrade or CONNECT");
    error_set_hint(why, "Use the protocol's HTTP transport.");
    return hearing_refuse(judgement, 403);
}

static void decide(const struct inbound_call *call, struct judgement *judgement)
{
    const struct classification *found = &judgement->state->found;
    for (size_t i = 0; i < found->count; i++) {
        struct admission_verdict verdict =
            admission_decide(call->admission, &found->operations[i], arguments_apply);
        if (!verdict.allowed) {
            hearing_note(judgement, &found->operations[i]);
            deny(judgement, &verdict);
            return;
        }
        if (i == 0)
            cite(judgement, &verdict);
    }
}

/* MCP's clients make a protocol error of a 200 that answers their id. On HTTP+SSE they ignore the
 * body of a 2xx, and would wait. */
static void decide_mcp(const struct inbound_call *call, const struct http_head *head,
                       struct cursor body, struct judgement *judgement)
{
    bool legacy = mcp_is_legacy(call, head, judgement);
    if (!mcp_check_session(call, head, judgement) ||
        !(legacy || mcp_check_place(call, head, judgement)))
        return;
    if (!legacy && judgement->state->found.id_count > 0)
        judgement->overruled_status = 200;
    decide(call, judgement);
    mcp_spare_roots(call, body, judgement);
    detour_refusal(call, head, judgement);
}

/* `body` is NULL if it has not been read. A caller without an entry is heard too, so that the
 * refusal has its id and the audit log its operation. */
static void hear(const struct inbound_call *call, const struct http_head *head,
                 const struct cursor *body, struct judgement *judgement)
{
    const struct service *service = admission_service(call->admission);
    begin(call, head, judgement);
    if (!check_upgrade(head, judgement) || !hearing_read_target(judgement, head->target, false))
        return;
    bool reads = classify_needs_body(service->protocol, head);
    if (reads && (body ? body->len : head->content_length) > judgement->body_limit) {
        hearing_refuse_size(judgement, "body", "Send less.");
        return;
    }
    if (reads && !body) {
        judgement->outcome = JUDGE_NEED_BODY;
        return;
    }
    struct classify_input input = {
        service->protocol,         head,
        &judgement->state->target, reads ? *body : (struct cursor){ "", 0 },
        .inbound = true,           .path = service->path
    };
    if (!hearing_classify(judgement, &input))
        return;
    hearing_note(judgement, judgement->state->found.operations);
    if (service->protocol == PROTOCOL_MCP)
        decide_mcp(call, head, input.body, judgement);
    else
        decide(call, judgement);
}

static void judge(const struct inbound_call *call, const struct http_head *head,
                  const struct cursor *body, struct judgement *judgement)
{
    if (is_read(call))
        hear(call, head, body, judgement);
    else
        pass_unread(call, head, judgement);
}

void inbound_judge_head(const struct inbound_call *call, const struct http_head *head,
                        struct judgement *judgement)
{
    judge(call, head, NULL, judgement);
}

void inbound_judge_body(const struct inbound_call *call, const struct http_head *head,
                        struct cursor body, struct judgement *judgement)
{
    judge(call, head, &body, judgement);
}

void inbound_overrule(const struct inbound_call *call, const struct http_head *head,
                      struct judgement *judgement, const char *rule, const struct error *why)
{
    judge_overrule(judgement, rule, why);
    judgement->layer = "default";
    judgement->replacement = (struct cursor){ 0 };
    detour_refusal(call, head, judgement);
}

/* The decision input */

static json_t *string_of(struct cursor text)
{
    json_t *string = json_stringn(text.data ?: "", text.len);
    scoped_buf struct buf escaped = { 0 };
    if (!string)
        text_escape(&escaped, text.data, text.len);
    return string ?: json_string(escaped.data);
}

static void write_input(const struct service *service, const char *caller,
                        const struct operation *operation, struct buf *out)
{
    scoped_json json_t *input = json_pack(
        "{s:o, s:s, s:i, s:s, s:o, s:o}", "caller", json_escaped(caller), "service", service->name,
        "port", service->port, "protocol", protocol_names[service->protocol], "operation",
        string_of(operation->name), "target", string_of(operation->target));
    json_write(out, input);
    if (cursor_empty(&operation->arguments))
        return;
    out->len--; /* the closing brace */
    buf_add_text(out, ",\"arguments\":");
    buf_add(out, operation->arguments.data, operation->arguments.len);
    buf_add_text(out, "}");
}

void inbound_write_input(const struct inbound_call *call, const struct judgement *judgement,
                         size_t index, struct buf *out)
{
    const struct classification *found = &judgement->state->found;
    struct operation request = { OPERATION_HTTP, judgement->operation, judgement->subject };
    write_input(admission_service(call->admission), call->caller,
                index < found->count ? &found->operations[index] : &request, out);
}

void inbound_write_connection(const struct service *service, const char *caller, struct buf *out)
{
    write_input(service, caller, &(struct operation){ .name = CURSOR_OF("connect") }, out);
}
