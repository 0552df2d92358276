#include "parser_samples.h"

#include <stdio.h>

#include "base/json.h"
#include "protocol/classify.h"

/* In these samples a single quote stands for a double one. */
#define JSON "POST /\nContent-Type: application/json"
#define CALL(method, params) "{'jsonrpc':'2.0','id':1,'method':'" method "','params':" params "}"
#define ECHO CALL("tools/call", "{'name':'echo'}")
#define READ(uri) CALL("resources/read", "{'uri':'" uri "'}")
#define HASH(hash) "'extensions':{'persistedQuery':{'version':1,'sha256Hash':'" hash "'}}"
#define HASH_OF_A "460c3a93211614ac783c0f1d1bbbcb45a6da87d6421b5c0771772588f1015ff8"

struct sample {
    const char *head; /* without the version; NULL for a WebSocket message */
    const char *body;
    const char *expected; /* the operations, or an error's code */
};

static const struct sample rest[] = {
    { "PUT /a/../b?c\nContent-Encoding: gzip", "x", "http PUT /b" },
    { NULL, "x", "http WEBSOCKET_TEXT " },
    { "POST /\nX-HTTP-Method-Override: delete", "", "http POST /; http DELETE /" },
    { "GET /\nx_http_method: PUT", "", "http GET /; http PUT /" },
    { "POST /?a&%5Fmethod=pu%74", "", "http POST /; http PUT /" },
    { "POST /?.method=PUT&payment_method=card", "", "http POST /; http PUT /" },
    { "POST /\nX-Method-Override: GET, PUT", "", "request_ambiguous" },
    { "POST /\nX-Method-Override: GET\nX-Method-Override: PUT", "", "request_ambiguous" },
    { "GET /\nX-Original-URL: /admin", "", "request_ambiguous" },
    { "delete /", "", "request_ambiguous" },
};

static const struct sample json_rpc[] = {
    { JSON "; charset=UTF-8", CALL("eth_c\\u0061ll", "[]"), "call eth_call " },
    { JSON, "[{'jsonrpc':'2.0','method':'a'},{'jsonrpc':'2.0','id':1,'result':0}," ECHO "]",
      "call a ; response response ; call tools/call " },
    { NULL, CALL("a", "{}"), "call a " },
    { "GET /\nUpgrade: WebSocket", "", "transport GET /" },
    { "DELETE /", "", "http DELETE /" },
    { "GET /?method=a\nAccept: text/event-stream", "", "request_ambiguous" },
    { JSON "\nX-HTTP-Method-Override: GET", ECHO, "request_ambiguous" },
    { JSON "\nContent-Type: text/plain", ECHO, "request_ambiguous" },
    { JSON "; charset=utf-7", ECHO, "request_unreadable" },
    { JSON "; charset=utf-8; charset=utf-7", ECHO, "request_unreadable" },
    { JSON "\nContent-Encoding: gzip", ECHO, "request_unreadable" },
    { "POST /", ECHO, "request_unreadable" },
    { "GET /\nAccept: text/event-stream", ECHO, "request_unreadable" },
    { JSON, "", "json_malformed" },
    { JSON, "[{'jsonrpc':'2.0','method':'a','Method':'b'}]", "json_ambiguous" },
    { JSON, "[]", "rpc_malformed" },
    { JSON, "[[" ECHO "]]", "rpc_malformed" },
    { JSON, "{'method':'a'}", "rpc_malformed" },
    { JSON, "{'jsonrpc':'2.0','id':1}", "rpc_malformed" },
    { JSON, "{'jsonrpc':'2.0','method':['a']}", "rpc_malformed" },
    { JSON, "{'jsonrpc':'2.0','method':'a','result':1}", "rpc_malformed" },
    { JSON, CALL("a\\u0000b", "{}"), "rpc_malformed" },
};

static const struct sample mcp[] = {
    { JSON "\nMcp-Method: tools/call\nMcp-Name: echo", ECHO, "call tools/call echo" },
    { JSON "\nMcp-Name: =?base64?ZWNobw==?=", ECHO, "call tools/call echo" },
    { JSON, "[" ECHO "," CALL("prompts/get", "{'name':'é'}") "]",
      "call tools/call echo; call prompts/get é" },
    { JSON, READ("file:///A/.b%20c?../"), "call resources/read file:///A/.b%20c?../" },
    { JSON, CALL("completion/complete", "{'ref':{'type':'ref/resource','uri':'a:{b}','name':'c'}}"),
      "call completion/complete a:{b}" },
    { JSON, CALL("subscriptions/listen", "{'notifications':{'resourceSubscriptions':['a:','b:']}}"),
      "call subscriptions/listen a:; call subscriptions/listen b:" },
    { JSON, CALL("subscriptions/listen", "{}"), "call subscriptions/listen " },
    { JSON, CALL("tasks/cancel", "{'taskId':'t'}"), "call tasks/cancel t" },
    { "GET /sse\nAccept: a/b, text/event-stream;q=1", "", "transport GET /sse" },
    { "DELETE /mcp", "", "transport DELETE /mcp" },
    { "GET /.well-known/x", "", "http GET /.well-known/x" },
    { JSON "\nMcp-Method: ping", ECHO, "mcp_header_mismatch" },
    { JSON "\nMcp-Name: Echo", ECHO, "mcp_header_mismatch" },
    { JSON "\nMcp-Name: =?base64?ZWNobx==?=", ECHO, "mcp_header_mismatch" },
    { JSON "\nMCP-Protocol-Version: 2025-11-25",
      CALL("ping", "{'_meta':{'io.modelcontextprotocol/protocolVersion':'2026-07-28'}}"),
      "mcp_header_mismatch" },
    { JSON "\nMcp-Name: echo\nMcp-Name: echo", ECHO, "request_ambiguous" },
    { JSON, CALL("tools/call", "{'name':'a b'}"), "mcp_tool_name" },
    { JSON, CALL("tools/call", "{'name':'a','Name':'b'}"), "json_ambiguous" },
    { JSON, CALL("tools/call", "{'name':['a']}"), "rpc_malformed" },
    { JSON, CALL("tools/call", "['a']"), "rpc_malformed" },
    { JSON, READ("FILE:///a"), "request_ambiguous" },
    { JSON, READ("file:///a/../b"), "request_ambiguous" },
    { JSON, READ("file:///a/%2e%2e/b"), "request_ambiguous" },
    { JSON, READ("file:///a/..%2Fb"), "request_ambiguous" },
    { JSON, READ(" file:///a"), "request_ambiguous" },
};

static const struct sample graphql[] = {
    { JSON, "{'query':'query A{a}\\nmutation B{b c}','operationName':'B','variables':{}}",
      "graphql mutation B b c" },
    { JSON, "[{'query':'{a}','operationName':null},{'query':'mutation{b}'}]",
      "graphql query  a; graphql mutation  b" },
    { "POST /?operationName=A\nContent-Type: application/graphql", "query A{a}",
      "graphql query A a" },
    { "GET /?query=mutation+%7Ba%7D&variables={}", "", "graphql mutation  a" },
    { "GET /?query={a}\nUpgrade: websocket", "", "graphql query  a" },
    { "DELETE /?query={a}", "", "graphql query  a; http DELETE /" },
    { "GET /\nUpgrade: websocket", "", "transport GET /" },
    { "GET /?extensions={'persistedQuery':{'sha256Hash':'0f'}}", "", "persisted persisted 0f" },
    { JSON, "{" HASH("0f") "}", "persisted persisted 0f" },
    { JSON, "{'query':'{a}'," HASH(HASH_OF_A) "}", "graphql query  a" },
    { JSON, "{'query':'{b}'," HASH(HASH_OF_A) "}",
      "graphql query  b; persisted persisted " HASH_OF_A },
    { JSON, "{'query':'{a}','documentId':'d'}", "graphql query  a; persisted persisted d" },
    { NULL, "{'type':'subscribe','id':'1','payload':{'query':'subscription{a}'}}",
      "graphql subscription  a" },
    { NULL, "{'type':'start','id':'1','payload':{'query':'mutation{a}'}}", "graphql mutation  a" },
    { NULL, "{'type':'connection_init','payload':{}}", "transport connection_init " },
    { NULL, "{'type':'next','payload':{'query':'{a}'}}", "graphql_malformed" },
    { NULL, "{'type':'ping','Type':'start'}", "json_ambiguous" },
    { JSON, "{'query':'{a}','Query':'mutation{b}'}", "json_ambiguous" },
    { JSON, "{'query':'{a}','extensions':'{}'}", "graphql_malformed" },
    { JSON, "{'query':'{a}','id':7}", "graphql_malformed" },
    { JSON, "{}", "graphql_malformed" },
    { "POST /?query={b}\nContent-Type: application/json", "{'query':'{a}'}", "request_ambiguous" },
    { "POST /?operationName=B\nContent-Type: application/json",
      "{'query':'query A{a} mutation B{b}','operationName':'A'}", "request_ambiguous" },
    { "GET /?query={a}&quer%79={b}", "", "request_ambiguous" },
    { "GET /?query={a}&Query[]={b}", "", "request_ambiguous" },
    { "GET /?query={a}&x=;query={b}", "", "request_ambiguous" },
    { "POST /\nContent-Type: application/x-www-form-urlencoded", "{'query':'{a}'}",
      "request_unreadable" },
};

static const struct {
    enum protocol protocol;
    const struct sample *samples;
    size_t count;
} suites[] = {
    { PROTOCOL_REST, rest, ARRAY_LEN(rest) },
    { PROTOCOL_JSON_RPC, json_rpc, ARRAY_LEN(json_rpc) },
    { PROTOCOL_MCP, mcp, ARRAY_LEN(mcp) },
    { PROTOCOL_GRAPHQL, graphql, ARRAY_LEN(graphql) },
};

static const char *captures_path;
static struct classification found;
static struct target target;
static struct buf wire;
static struct error err;

static void compose(const char *head, const char *body)
{
    buf_free(&wire);
    for (struct cursor line, lines = text_bytes(head ? head : ""); lines.len > 0;) {
        if (!cursor_until(&lines, '\n', &line))
            assert_true(cursor_slice(&lines, lines.len, &line));
        buf_printf(&wire, "%.*s%s\r\n", (int)line.len, line.data, wire.len ? "" : " HTTP/1.1");
    }
    if (head)
        buf_printf(&wire, "Content-Length: %zu\r\n\r\n", strlen(body));
    buf_add_text(&wire, body);
    for (char *quote = wire.data; (quote = strchr(quote, '\''));)
        *quote = '"';
}

static bool run(enum protocol protocol, const char *text, const char *body, bool strict)
{
    struct http_head head;
    compose(text, body);
    struct classify_input input = { protocol, .body = buf_bytes(&wire),
                                    .strict_tool_names = strict };
    if (text) {
        target_free(&target);
        assert_int_equal(http_parse_request(input.body, &head, &err), HTTP_COMPLETE);
        assert_true(target_canonicalize(head.target, false, &target, &err));
        assert_true(
            cursor_skip(&input.body, classify_needs_body(protocol, &head) ? head.len : wire.len));
        input.head = &head;
        input.target = &target;
    }
    return classify(&input, &found, &err);
}

static char *describe(void)
{
    static const char *const kinds[] = { "http",      "call",    "response",
                                         "transport", "graphql", "persisted" };
    struct buf out = { 0 };
    for (size_t i = 0; i < found.count; i++) {
        const struct operation *operation = &found.operations[i];
        buf_printf(&out, "%s%s %.*s ", i ? "; " : "", kinds[operation->kind],
                   (int)operation->name.len, operation->name.data);
        buf_add(&out, operation->target.data, operation->target.len);
        for (size_t j = 0; j < operation->field_count; j++)
            buf_printf(&out, " %.*s", (int)operation->fields[j].len, operation->fields[j].data);
    }
    return buf_take(&out);
}

static void classifies_the_samples(void **state)
{
    for (size_t i = 0; i < ARRAY_LEN(suites); i++) {
        for (size_t j = 0; j < suites[i].count; j++) {
            const struct sample *sample = &suites[i].samples[j];
            bool read = run(suites[i].protocol, sample->head, sample->body, true);
            scoped_free char *actual = read ? describe() : xstrdup(err.code);
            if (strcmp(actual, sample->expected) != 0)
                print_error("%s\n", wire.data);
            assert_string_equal(actual, sample->expected);
        }
    }
}

static void limits_a_batch(void **state)
{
    for (size_t over = 0; over < 2; over++) {
        scoped_buf struct buf body = { 0 };
        buf_add_text(&body, "[");
        repeat(&body, ECHO ",", CLASSIFY_MAX_OPERATIONS - 1 + over);
        buf_add_text(&body, CALL("last", "{}") "]");
        assert_int_equal(run(PROTOCOL_MCP, JSON, body.data, true), !over);
        assert_text(found.operations[CLASSIFY_MAX_OPERATIONS - 1].name,
                    over ? "tools/call" : "last");
    }
    assert_string_equal(err.code, "operations_too_many");
}

#define DETAILS "{'code':'denied','message':'no \\\\x1b','rule':'r','revision':3}"
#define RPC_ERROR(id)                                                                              \
    "{'jsonrpc':'2.0','id':" id                                                                    \
    ",'error':{'code':-31403,'message':'no \\\\x1b (rule r, revision 3)','data':" DETAILS "}}"
#define GRAPHQL_ERRORS "[{'message':'no \\\\x1b','extensions':" DETAILS "}]"

static void refuses_in_each_protocols_shape(void **state)
{
    static const struct {
        enum protocol protocol;
        struct sample sample;
    } cases[] = {
        { PROTOCOL_REST, { "GET /", "", "{'error':" DETAILS ",'message':'no \\\\x1b'}" } },
        { PROTOCOL_MCP, { JSON, CALL("tools/call", "{}"), RPC_ERROR("1") } },
        { PROTOCOL_JSON_RPC, { JSON, "{", RPC_ERROR("null") } },
        { PROTOCOL_JSON_RPC,
          { JSON,
            "[" ECHO ",{'jsonrpc':'2.0','method':'a'},{'jsonrpc':'2.0','method':'b','id':'0'}]",
            "[" RPC_ERROR("1") "," RPC_ERROR("'0'") "]" } },
        { PROTOCOL_GRAPHQL, { JSON, "{'query':'{a}'}", "{'errors':" GRAPHQL_ERRORS "}" } },
        { PROTOCOL_GRAPHQL,
          { NULL, "{'type':'subscribe','id':'7','payload':{'query':'{a}'}}",
            "{'type':'error','id':'7','payload':" GRAPHQL_ERRORS "}" } },
    };
    for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
        scoped_buf struct buf out = { 0 };
        run(cases[i].protocol, cases[i].sample.head, cases[i].sample.body, true);
        classify_write_refusal(&found, &(struct refusal){ "denied", "no \x1b", NULL, "r", 3 },
                               &out);
        compose(NULL, cases[i].sample.expected);
        assert_string_equal(out.data, wire.data);
    }
}

static const char *captured_target(json_t *params)
{
    json_t *ref = json_object_get(params, "ref"), *holder = ref ? ref : params;
    json_t *uris =
        json_object_get(json_object_get(params, "notifications"), "resourceSubscriptions");
    const char *candidates[] = { json_get_string(holder, "name"), json_get_string(holder, "uri"),
                                 json_get_string(holder, "taskId"),
                                 json_string_value(json_array_get(uris, 0)) };
    for (size_t i = 0; i < ARRAY_LEN(candidates); i++)
        if (candidates[i])
            return candidates[i];
    return "";
}

static void check_capture(json_t *capture, enum protocol protocol)
{
    scoped_buf struct buf head = { 0 };
    const char *name, *body = json_get_string(capture, "body");
    json_t *value, *headers = json_object_get(capture, "headers");
    buf_printf(&head, "%s %s", json_get_string(capture, "http_method"),
               json_get_string(capture, "path"));
    json_object_foreach (headers, name, value)
        buf_printf(&head, "\n%s: %s", name, json_string_value(value));
    assert_true(run(protocol, head.data, body ? body : "", false));
    assert_int_equal(found.count, 1);

    scoped_json json_t *message = body ? json_loads(body, 0, NULL) : NULL;
    const char *method = json_get_string(message, "method");
    const char *version = json_get_string(headers, "mcp-protocol-version");
    assert_int_equal(found.operations->kind, method    ? OPERATION_CALL
                                             : message ? OPERATION_RESPONSE
                                                       : OPERATION_TRANSPORT);
    if (method)
        assert_text(found.operations->name, method);
    if (method && protocol == PROTOCOL_MCP)
        assert_text(found.operations->target, captured_target(json_object_get(message, "params")));
    if (version)
        assert_text(found.mcp_version, version);
}

static void reads_what_real_clients_send(void **state)
{
    FILE *file = captures_path ? fopen(captures_path, "re") : NULL;
    if (!file)
        skip();
    size_t count = 0;
    for (json_t *capture; (capture = json_loadf(file, JSON_DISABLE_EOF_CHECK, NULL));) {
        bool is_mcp = strcmp(json_get_string(capture, "protocol"), "mcp") == 0;
        if (is_mcp || (strcmp(json_get_string(capture, "binding"), "JSONRPC") == 0 &&
                       json_get_string(capture, "body"))) {
            check_capture(capture, is_mcp ? PROTOCOL_MCP : PROTOCOL_JSON_RPC);
            count++;
        }
        json_decref(capture);
    }
    fclose(file);
    assert_true(count > 200);
}

static void keeps_its_properties(void **state)
{
    for (int round = 0; round < 3000; round++) {
        size_t suite = pick(ARRAY_LEN(suites));
        const struct sample *sample = &suites[suite].samples[pick(suites[suite].count)];
        compose(sample->head, sample->body);
        check_variants(&wire);
    }
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(classifies_the_samples),
        cmocka_unit_test(limits_a_batch),
        cmocka_unit_test(refuses_in_each_protocols_shape),
        cmocka_unit_test(reads_what_real_clients_send),
        cmocka_unit_test(keeps_its_properties),
    };
    captures_path = argv[1];
    return cmocka_run_group_tests(tests, NULL, NULL);
}
