#include "node/explain.h"

#include <string.h>

#include "base/alloc.h"
#include "base/text.h"
#include "base/wire.h"
#include "compiler/settings.h"
#include "http/message.h"
#include "identity/id.h"
#include "inbound/judge.h"
#include "node/identity.h"
#include "policy/action.h"

static const struct scheme {
    const char *prefix;
    uint16_t port;
    bool http, websocket;
} schemes[] = {
    { "https://", 443, true },
    { "http://", 80, true },
    { "wss://", 443, true, true },
    { "ws://", 80, true, true },
    { "tcp://" },
    { "" },
};

struct inquiry {
    const json_t *question;
    const struct policy *policy;
    const struct scheme *scheme;
    struct cursor authority, target;
    struct host host;
    struct strv programs;
    struct network_query query;
    char *caller;
    struct admission *admission; /* for a call to one of the policy's own services */
    json_t *input, *answer;
};

static void inquiry_free(struct inquiry *q)
{
    strv_free(&q->programs);
    free(q->caller);
    admission_free(q->admission);
    json_decref(q->answer);
}

static json_t *shown(struct cursor text)
{
    scoped_buf struct buf out = { 0 };
    text_escape(&out, text.data, text.len);
    return json_string(out.data ?: "");
}

/* The question */

static bool bad_url(const char *why, struct error *err)
{
    error_set(err, "usage", "the URL %s", why);
    return fail_hint(err, "write https://HOST/PATH, or HOST:PORT for a connection alone");
}

static bool read_authority(struct inquiry *q, struct error *err)
{
    scoped_free char *text = xstrndup(q->authority.data, q->authority.len);
    char *colon = strrchr(text, ':');
    uint64_t port = q->scheme->port;
    if (strchr(text, '@'))
        return bad_url("has a user name, which goes in a header", err);
    if (colon && !strchr(colon, ']')) {
        *colon = '\0';
        if (!text_to_number(colon + 1, UINT16_MAX, &port))
            port = 0;
    }
    if (port == 0)
        return bad_url("needs a scheme, or a port from 1 to 65535", err);
    const char *why;
    if (!host_parse(cursor_of(text), &q->host, &why)) {
        scoped_free char *phrase = xasprintf("has a host that %s", why);
        return bad_url(phrase, err);
    }
    q->query = (struct network_query){ &q->host, (uint16_t)port, &q->programs };
    return true;
}

static bool read_url(struct inquiry *q, const char *url, struct error *err)
{
    for (q->scheme = schemes; strncasecmp(url, q->scheme->prefix, strlen(q->scheme->prefix)) != 0;)
        q->scheme++;
    url += strlen(q->scheme->prefix);
    q->authority = (struct cursor){ url, strcspn(url, "/?#") };
    url += q->authority.len;
    q->target = (struct cursor){ url, strcspn(url, "#") };
    if (!q->scheme->http && q->target.len > 0)
        return bad_url("has a path, but no scheme of HTTP or WebSocket", err);
    if (!q->scheme->websocket && json_object_get(q->question, "message"))
        return bad_url("must start with ws:// or wss:// for a message", err);
    return read_authority(q, err);
}

static void add_default(struct buf *head, const struct strv *headers, const char *line)
{
    strv_foreach (header, headers)
        if (strncasecmp(header, line, strcspn(line, ":") + 1) == 0)
            return;
    buf_printf(head, "%s\r\n", line);
}

/* As a client would send it, so that it is read by the proxy's own parser. */
static bool write_head(const struct inquiry *q, const char *body, struct buf *head,
                       struct error *err)
{
    scoped_strv struct strv headers = { 0 };
    if (!json_to_strv(json_object_get(q->question, "headers"), &headers))
        return fail(err, "bad_request", "the question's `headers` must be an array of text");
    const char *method = json_get_string(q->question, "method") ?: body ? "POST" : "GET";
    buf_printf(head, "%s %s%.*s HTTP/1.1", method, q->target.data[0] == '/' ? "" : "/",
               (int)q->target.len, q->target.data);
    bool broken = strpbrk(head->data, "\r\n");
    buf_add_text(head, "\r\n");
    strv_foreach (header, &headers) {
        broken |= strpbrk(header, "\r\n") || !header[0];
        buf_printf(head, "%s\r\n", header);
    }
    if (broken) {
        error_set(err, "usage", "the method, the URL or a header holds a line break");
        return fail_hint(err, "give each header with a --header of its own");
    }

    scoped_free char *host = xasprintf("Host: %.*s", (int)q->authority.len, q->authority.data);
    add_default(head, &headers, host);
    if (q->scheme->websocket) {
        add_default(head, &headers, "Connection: Upgrade");
        add_default(head, &headers, "Upgrade: websocket");
    }
    if (body) {
        scoped_free char *length = xasprintf("Content-Length: %zu", strlen(body));
        add_default(head, &headers, "Content-Type: application/json");
        add_default(head, &headers, length);
    }
    buf_add_text(head, "\r\n");
    return true;
}

/* The answer */

static void conclude(struct inquiry *q, const char *verdict, const char *rule, const char *code,
                     const char *reason)
{
    const char *layer = inbound_rule_layer(q->policy->inbound, rule);
    json_object_update_new(
        q->answer, json_pack("{s:s, s:b, s:o, s:s, s:s?, s:o}", "verdict", verdict, "ask",
                             strcmp(verdict, "ask") == 0, "rule", json_escaped(rule), "layer",
                             q->admission && layer ? layer : policy_rule_layer(q->policy, rule),
                             "code", code, "reason", json_escaped(reason)));
}

static json_t *describe_operations(const struct judgement *judgement)
{
    size_t count;
    const struct operation *operations = judge_operations(judgement, &count);
    json_t *list = json_array();
    for (const struct operation *one = operations; count > 0; one++, count--) {
        json_t *fields = one->kind == OPERATION_GRAPHQL ? json_array() : NULL;
        for (size_t i = 0; i < one->field_count; i++)
            json_array_append_new(fields, shown(one->fields[i]));
        json_array_append_new(list, json_pack("{s:o, s:o, s:o*}", "operation", shown(one->name),
                                              "target", shown(one->target), "fields", fields));
    }
    return list;
}

static void conclude_from(struct inquiry *q, const struct judgement *judgement)
{
    bool denied = judgement->code && !judgement->audited;
    conclude(q,
             denied               ? "deny"
             : judgement->audited ? "audit"
                                  : "allow",
             judgement->rule, judgement->code, judgement->reason ?: "allowed");
    json_object_set(q->answer, "matcher", (json_t *)judgement->matcher);
    if (judgement->outcome == JUDGE_DENY)
        json_object_set_new(q->answer, "status", json_integer(judgement->status));
}

/* A request that the sandbox makes */

static void judge_outgoing(struct inquiry *q, const struct http_head *head, struct cursor body)
{
    scoped_free char *message = json_to_bytes(json_object_get(q->question, "message"));
    struct route *route = route_new(q->policy->network, &q->query);
    scoped_judgement struct judgement judgement = { 0 };
    judge_head(route, head, &judgement);
    if (judgement.outcome == JUDGE_NEED_BODY)
        judge_body(route, head, body, &judgement);
    if (message && judgement.outcome == JUDGE_ALLOW && judgement.websocket)
        judge_message(route, true, cursor_of(message), &judgement);

    json_object_update_new(
        q->input, json_pack("{s:o, s:s, s:o, s:o}", "method", shown(head->method), "protocol",
                            protocol_names[judgement.protocol], "target", shown(judgement.target),
                            "operations", describe_operations(&judgement)));
    conclude_from(q, &judgement);
    if (judgement.outcome == JUDGE_ALLOW) {
        json_t *providers = json_array();
        for (size_t i = 0; i < judgement.options.provider_count; i++)
            json_array_append_new(providers, json_string(judgement.options.providers[i]));
        json_object_set_new(q->answer, "providers", providers);
        json_object_set_new(q->answer, "redacted", json_boolean(judgement.options.redact));
    }
    route_free(route);
}

static bool judge_request(struct inquiry *q,
                          void (*judge)(struct inquiry *, const struct http_head *, struct cursor),
                          struct error *err)
{
    scoped_free char *body = json_to_bytes(json_object_get(q->question, "body"));
    scoped_buf struct buf text = { 0 };
    struct http_head head;
    struct error why;
    if (!write_head(q, body, &text, err))
        return false;
    if (http_parse_request(buf_view(&text), &head, &why) != HTTP_COMPLETE) {
        conclude(q, "deny", json_get_string(q->answer, "rule"), why.code, why.message);
        return true;
    }
    http_take_hop_fields(&head);
    judge(q, &head, cursor_of(body ?: ""));
    return true;
}

static bool explain_connection(struct inquiry *q, struct error *err)
{
    const struct network_policy *network = q->policy->network;
    const char *text = json_get_string(q->question, "address");
    struct in6_addr address;
    if (text && !address_parse(text, &address)) {
        error_set(err, "usage", "'%.100s' is not an IP address", text);
        return fail_hint(err, "give the one that the name would resolve to");
    }
    json_object_update_new(q->input,
                           json_pack("{s:s, s:i, s:o}", "host", q->host.name, "port", q->query.port,
                                     "programs", json_from_strv(&q->programs)));
    struct network_verdict verdict = network_decide(network, &q->query);
    if (text && q->host.kind == HOST_NAME) {
        json_object_set_new(q->input, "address", json_string(text));
        if (verdict.allowed)
            verdict = network_decide_address(network, &q->query, &address);
    }
    conclude(q,
             verdict.allowed ? "allow"
             : verdict.ask   ? "ask"
                             : "deny",
             verdict.rule, verdict.allowed || verdict.ask ? NULL : "network_denied",
             network_reason_text(verdict.reason));
    json_object_set_new(q->answer, "inspected", json_boolean(verdict.allowed && verdict.inspected));
    return !verdict.allowed || !verdict.inspected || !q->scheme->http ||
           judge_request(q, judge_outgoing, err);
}

/* A call to one of its services */

/* Arguments that jansson cannot hold, such as a key with a NUL, are not shown. */
static json_t *input_of(struct buf *text)
{
    json_t *input = json_loadb(text->data, text->len, 0, NULL);
    char *arguments = input ? NULL : strstr(text->data, ",\"arguments\":");
    if (arguments) {
        memcpy(arguments, "}", sizeof "}");
        input = json_loads(text->data, 0, NULL);
    }
    buf_free(text);
    return input ?: json_object();
}

static void judge_incoming(struct inquiry *q, const struct http_head *head, struct cursor body)
{
    /* As if judged `again`: whatever session it names is taken to be the caller's. */
    struct inbound_call call = { q->admission, mcp_sessions_new(), q->caller, .read_all = true,
                                 .again = true };
    scoped_judgement struct judgement judgement = { 0 };
    inbound_judge_head(&call, head, &judgement);
    if (judgement.outcome == JUDGE_NEED_BODY)
        inbound_judge_body(&call, head, body, &judgement);
    if (judgement.code && !admission_has_entries(q->admission)) { /* it would not have been read */
        call.read_all = false;
        inbound_judge_head(&call, head, &judgement);
    }
    conclude_from(q, &judgement);

    size_t count, decisive = 0;
    const struct operation *operations = judge_operations(&judgement, &count);
    json_t *inputs = json_array();
    for (size_t i = 0; i == 0 || i < count; i++) {
        struct buf text = { 0 };
        inbound_write_input(&call, &judgement, i, &text);
        json_array_append_new(inputs, input_of(&text));
        if (i < count && operations[i].name.data == judgement.operation.data &&
            operations[i].target.data == judgement.subject.data)
            decisive = i;
    }
    json_object_set(q->answer, "input", json_array_get(inputs, decisive));
    json_object_set_new(q->answer, "inputs", inputs);
    mcp_sessions_free(call.sessions);
}

static bool read_caller(struct inquiry *q, const struct node *node, const char *given,
                        struct error *err)
{
    bool named = !strpbrk(given, ":/");
    scoped_json json_t *settings = named ? settings_load(&node->dirs, NULL, err) : NULL;
    if (named && !settings)
        return false;
    q->caller = named ? identity_of(settings, given) : xstrdup(given);
    struct spiffe_id id;
    const char *why;
    if (id_parse_workload(cursor_of(q->caller), &id, &why))
        return true;
    error_set(err, "usage", "the caller '%.200s' has no SPIFFE ID: it %s", given, why);
    return fail_hint(err, "give a sandbox's name, or spiffe://DOMAIN/PATH");
}

static bool explain_call(struct inquiry *q, struct error *err)
{
    const struct service *service = inbound_find_service(q->policy->inbound, q->query.port);
    if (!service) {
        json_object_update_new(q->input,
                               json_pack("{s:s, s:i}", "caller", q->caller, "port", q->query.port));
        conclude(q, "deny", "services", "network_denied", "the policy has no service on this port");
        return true;
    }
    q->admission = admission_new(q->policy->inbound, service, q->caller);
    struct admission_verdict verdict = admission_admit(q->admission);
    struct buf text = { 0 };
    inbound_write_connection(service, q->caller, &text);
    json_object_update_new(q->input, input_of(&text));
    scoped_free char *reason = xasprintf("connecting %s", verdict.reason);
    conclude(q, verdict.allowed ? "allow" : "deny", verdict.rule,
             verdict.allowed ? NULL : "caller_denied", reason);
    return !q->scheme->http || judge_request(q, judge_incoming, err);
}

/* Commands and tools */

static void conclude_action(struct inquiry *q, struct action_verdict verdict, const char *code)
{
    static const char *const words[][2] = {
        [ACTION_ALLOW] = { "allow", "a rule allows it" },
        [ACTION_ASK] = { "ask", "a person must approve it" },
        [ACTION_DENY] = { "deny", "a rule denies it" },
    };
    const char *unruled = verdict.effect == ACTION_ALLOW ? "default-allow" : NETWORK_DEFAULT_RULE;
    conclude(q, words[verdict.effect][0], verdict.rule ?: unruled,
             verdict.effect == ACTION_DENY ? code : NULL,
             verdict.rule ? words[verdict.effect][1] : "no rule matches it");
    json_object_set_new(q->answer, "locked", json_boolean(verdict.locked));
}

/* The first of the programs is the file that the first word leads to. */
static bool explain_command(struct inquiry *q, const char *line, struct error *err)
{
    scoped_strv struct strv argv = { 0 };
    if (!command_split(line, &argv, err) || argv.len == 0) {
        error_set(err, "usage", "'%.200s' is not one command with its arguments", line);
        return fail_hint(err, "close its quotes, and give each command of a pipeline by itself");
    }
    struct command command = { q->programs.len ? q->programs.items[0] : argv.items[0], &argv,
                               q->policy->files.workdir,
                               &(struct command_alias){ argv.items[0], 1 }, 1 };
    json_object_update_new(q->input,
                           json_pack("{s:o, s:o}", "program", json_from_bytes(command.program),
                                     "argv", json_from_strv(&argv)));
    conclude_action(q, policy_decide_command(q->policy, &command), "command_denied");
    return true;
}

static bool explain_any(struct inquiry *q, const struct node *node, struct error *err)
{
    const char *url = json_get_string(q->question, "url");
    const char *caller = json_get_string(q->question, "caller");
    const char *line = json_get_string(q->question, "command");
    const char *tool = json_get_string(q->question, "tool");
    if (!!url + !!line + !!tool != 1 || (!url && json_object_get(q->question, "caller")) ||
        !json_to_strv(json_object_get(q->question, "programs"), &q->programs))
        return fail(err, "bad_request",
                    "a question needs one of `url`, `command` and `tool` in UTF-8, and `programs` "
                    "as an array");
    if (line)
        return explain_command(q, line, err);
    if (tool) {
        json_object_set_new(q->input, "tool", json_string(tool));
        conclude_action(q, policy_decide_tool(q->policy, tool), "tool_denied");
        return true;
    }
    return read_url(q, url, err) &&
           (caller ? read_caller(q, node, caller, err) && explain_call(q, err)
                   : explain_connection(q, err));
}

json_t *explain_question(const struct node *node, const struct policy *policy,
                         const json_t *question, struct error *err)
{
    scoped(inquiry_free) struct inquiry q = { question, policy, .input = json_object() };
    q.answer = json_pack("{s:s, s:o}", "digest", policy->digest, "input", q.input);
    return explain_any(&q, node, err) ? move_ptr(&q.answer) : NULL;
}
