#include "node/explain.h"

#include <string.h>

#include "base/alloc.h"
#include "base/text.h"
#include "base/wire.h"
#include "http/message.h"
#include "protocol/judge.h"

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
    const struct scheme *scheme;
    struct cursor authority, target;
    struct host host;
    struct strv programs;
    struct network_query query;
    json_t *input, *answer;
};

static void inquiry_free(struct inquiry *q)
{
    strv_free(&q->programs);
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
    if (!host_parse((struct cursor){ text, strlen(text) }, &q->host, &why)) {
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
    json_object_update_new(q->answer, json_pack("{s:s, s:o, s:s?, s:o}", "verdict", verdict, "rule",
                                                json_escaped(rule), "code", code, "reason",
                                                json_escaped(reason)));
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

static void describe(struct inquiry *q, const struct judgement *judgement)
{
    bool allowed = judgement->outcome == JUDGE_ALLOW;
    json_object_update_new(q->input, json_pack("{s:s, s:o, s:o}", "protocol",
                                               protocol_names[judgement->protocol], "target",
                                               shown(judgement->target), "operations",
                                               describe_operations(judgement)));
    conclude(q,
             !allowed             ? "deny"
             : judgement->audited ? "audit"
                                  : "allow",
             judgement->rule, judgement->code, judgement->reason ?: "allowed");
    json_object_set(q->answer, "matcher", (json_t *)judgement->matcher);
    if (!allowed) {
        json_object_set_new(q->answer, "status", json_integer(judgement->status));
        return;
    }
    json_t *providers = json_array();
    for (size_t i = 0; i < judgement->options.provider_count; i++)
        json_array_append_new(providers, json_string(judgement->options.providers[i]));
    json_object_set_new(q->answer, "providers", providers);
    json_object_set_new(q->answer, "redacted", json_boolean(judgement->options.redact));
}

static bool judge_request(struct inquiry *q, const struct policy *policy, struct error *err)
{
    scoped_free char *body = json_to_bytes(json_object_get(q->question, "body"));
    scoped_free char *message = json_to_bytes(json_object_get(q->question, "message"));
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
    struct route *route = route_new(policy->network, &q->query);
    scoped_judgement struct judgement judgement = { 0 };
    json_object_set_new(q->input, "method", shown(head.method));
    judge_head(route, &head, &judgement);
    if (judgement.outcome == JUDGE_NEED_BODY)
        judge_body(route, &head, (struct cursor){ body ?: "", body ? strlen(body) : 0 },
                   &judgement);
    if (message && judgement.outcome == JUDGE_ALLOW && judgement.websocket)
        judge_message(route, true, (struct cursor){ message, strlen(message) }, &judgement);
    describe(q, &judgement);
    route_free(route);
    return true;
}

static bool judge_connection(struct inquiry *q, const struct policy *policy, struct error *err)
{
    struct network_verdict verdict = network_decide(policy->network, &q->query);
    const char *text = json_get_string(q->question, "address");
    struct in6_addr address;
    if (text && !address_parse(text, &address)) {
        error_set(err, "usage", "'%.100s' is not an IP address", text);
        return fail_hint(err, "give the one that the name would resolve to");
    }
    if (text && q->host.kind == HOST_NAME) {
        json_object_set_new(q->input, "address", json_string(text));
        if (verdict.allowed)
            verdict = network_decide_address(policy->network, &q->query, &address);
    }
    conclude(q, verdict.allowed ? "allow" : "deny", verdict.rule,
             verdict.allowed ? NULL : "network_denied", network_reason_text(verdict.reason));
    json_object_set_new(q->answer, "inspected", json_boolean(verdict.allowed && verdict.inspected));
    return !verdict.allowed || !verdict.inspected || !q->scheme->http ||
           judge_request(q, policy, err);
}

json_t *explain_request(const struct policy *policy, const json_t *question, struct error *err)
{
    scoped(inquiry_free) struct inquiry q = { question };
    const char *url = json_get_string(question, "url");
    if (!url || !json_to_strv(json_object_get(question, "programs"), &q.programs)) {
        error_set(err, "bad_request",
                  "a question needs a `url` in UTF-8, and `programs` as an array");
        return NULL;
    }
    if (!read_url(&q, url, err))
        return NULL;
    q.input = json_pack("{s:s, s:i, s:o}", "host", q.host.name, "port", q.query.port, "programs",
                        json_from_strv(&q.programs));
    q.answer = json_pack("{s:s, s:o}", "digest", policy->digest, "input", q.input);
    return judge_connection(&q, policy, err) ? move_ptr(&q.answer) : NULL;
}
