/* The decision on requests, through the judge. A request is written "METHOD TARGET", then "|HEADER"
 * for each header, then " BODY" after a line feed. A "WS" is an upgrade, and its body a message. */
#include "rules_rig.h"

#include "policy/pattern.h"
#include "policy/provider.h"
#include "protocol/judge.h"

#define TOOL(name)                                                                                 \
    "{\"jsonrpc\":\"2.0\",\"id\":7,\"method\":\"tools/call\",\"params\":{\"name\":\"" name "\"}}"
#define CALL(method) "{\"jsonrpc\":\"2.0\",\"id\":7,\"method\":\"" method "\"}"
#define GQL(document) "{\"query\":\"" document "\"}"
#define HASH(hash)                                                                                 \
    "{\"extensions\":{\"persistedQuery\":{\"version\":1,\"sha256Hash\":\"" hash "\"}}}"
#define SUBSCRIBE(document) "{\"type\":\"subscribe\",\"id\":\"1\",\"payload\":" GQL(document) "}"
#define ALL_MCP "protocol: mcp, mcp: {allow_all_known_mcp_methods: true}"

static struct policy *policy;
static struct route *route;
static struct judgement judgement;
static struct buf wire;
static struct host host;
static struct strv programs;
static struct network_query query = { &host, 443, &programs };

static int release(void **state)
{
    route_free(move_ptr(&route));
    policy_free(move_ptr(&policy));
    judgement_free(&judgement);
    buf_free(&wire);
    return 0;
}

static struct network_verdict connect_to(const char *name)
{
    assert_true(host_parse(view(name), &host, NULL));
    route_free(route);
    route = route_new(policy->network, &query);
    return network_decide(policy->network, &query);
}

static struct network_verdict use_layers(struct layer *merged)
{
    scoped_free char *bytes = write_down(merged);
    release(NULL);
    assert_non_null(policy = policy_load(view(bytes), &err));
    return connect_to("a.test");
}

static struct network_verdict use_both(const char *trusted, const char *found)
{
    scoped(layer_free) struct layer merged = { 0 };
    lay(&merged, trusted, true);
    lay(&merged, found, false);
    return use_layers(&merged);
}

static struct network_verdict use(const char *text)
{
    return use_both(text, "");
}

/* "allow", "audit" or "deny". */
static const char *ask(const char *request)
{
    const char *body = strchrnul(request, '\n'), *rest = strpbrk(request, "|\n") ?: body;
    bool websocket = strncmp(request, "WS ", 3) == 0, has_body = *body && !websocket;
    request += websocket ? 2 : 0;
    wire.len = 0;
    buf_printf(&wire, "%s%.*s HTTP/1.1", websocket ? "GET" : "", (int)(rest - request), request);
    for (; rest < body; rest++)
        buf_add(&wire, *rest == '|' ? "\r\n" : rest, *rest == '|' ? 2 : 1);
    if (!strstr(wire.data, "Host:"))
        buf_printf(&wire, "\r\nHost: %s", host.name);
    if (has_body)
        buf_printf(&wire, "\r\nContent-Type: application/json\r\nContent-Length: %zu",
                   strlen(body + 1));
    buf_add_text(&wire, websocket ? "\r\nUpgrade: WebSocket\r\n\r\n" : "\r\n\r\n");

    struct http_head head;
    assert_int_equal(http_parse_request(buf_view(&wire), &head, &err), HTTP_COMPLETE);
    judge_head(route, &head, &judgement);
    if (judgement.outcome == JUDGE_NEED_BODY)
        judge_body(route, &head, view(has_body ? body + 1 : ""), &judgement);
    if (websocket && *body && judgement.outcome == JUDGE_ALLOW) {
        memset(wire.data, 0, wire.len);
        judge_message(route, body[1] != '\0', view(body + 1), &judgement);
    }
    assert_true((judgement.outcome == JUDGE_DENY || judgement.audited) == (judgement.code != NULL));
    return judgement.outcome == JUDGE_DENY ? "deny" : judgement.audited ? "audit" : "allow";
}

static void expect_all(const char *outcome, const char *const *requests)
{
    for (; *requests; requests++)
        if (strcmp(ask(*requests), outcome) != 0)
            fail_msg("not %s: %s (%s)", outcome, *requests, judgement.reason ?: "allowed");
}

#define ALLOWED(...) expect_all("allow", (const char *const[]){ __VA_ARGS__, NULL })
#define AUDITED(...) expect_all("audit", (const char *const[]){ __VA_ARGS__, NULL })
#define DENIED(...) expect_all("deny", (const char *const[]){ __VA_ARGS__, NULL })

static void presets_allow_their_methods(void **state)
{
    use(ONE("access: read-only"));
    ALLOWED("GET /", "HEAD /a/b", "OPTIONS /", "GET https://A.test./a|Host: a.test:443");
    DENIED("POST /", "GET /|X-HTTP-Method-Override: DELETE", "GET /|Host: b.test",
           "GET http://b.test/", "GET /a%2Fb", "GET /../a");
    use(ONE("access: read-write"));
    ALLOWED("POST /", "PUT /", "PATCH /");
    DENIED("DELETE /");
    use(ONE("protocol: rest, access: full, allow_encoded_slash: true"));
    ALLOWED("DELETE /", "BREW /", "GET /@a%2fb");
    DENIED("CONNECT a.test:443", "CONNECT /");
}

static void what_was_judged_is_what_is_sent(void **state)
{
    use(ONE("rules: [{allow: {method: GET, path: /pub/**}}], deny_rules: [{path: /pub/key/**}]"));
    DENIED("GET /pub/../secret", "GET /pub/%2e%2e/secret", "GET /pub//key/a", "GET /pub/%6bey/a",
           "GET /pub/key;a=b/a", "GET /pub/KEY/a", "HEAD /pub/key", "GET /Pub/a");
    ALLOWED("GET /pub/keys", "GET /secret/../pub/./%61?x=/../");
    assert_memory_equal(judgement.target.data, "/pub/a?x=/../", judgement.target.len);
}

static void every_value_must_match_to_allow_and_one_to_deny(void **state)
{
    use(ONE("rules: [{allow: {method: GET, path: /, query: {s: {any: [pull, 'a b*']}}}}], "
            "deny_rules: [{query: {force: '*', n: '1'}}]"));
    ALLOWED("GET /?s=pull", "GET /?x&%73=a+b.c&s=pull", "GET /?s=pull&force=1&n=2");
    DENIED("GET /", "GET /?s=push", "GET /?s=pull&s=push", "GET /?S=pull", "GET /?s=pull&S=push",
           "GET /?s=pull&force&n=2&n=1");
}

static void graphql_is_judged_by_its_root_fields(void **state)
{
    use(POLICY(RULE("rest", "access: read-write") RULE(
        "gql", "protocol: graphql, path: /graphql, persisted_queries: allow_registered, "
               "graphql_persisted_queries: {ok: {operation_type: query, fields: [me]}, "
               "bad: {operation_type: mutation, fields: [rm]}, vague: {operation_type: query}}, "
               "rules: [{allow: {operation_type: query}}, {allow: {operation_type: mutation, "
               "operation_name: 'Add*', fields: ['add*']}}], "
               "deny_rules: [{operation_type: '*', fields: [secret]}]")));
    ALLOWED("POST /graphql\n" GQL("{me}"), "POST /graphql\n" GQL("mutation AddTwo {addA addB}"),
            "GET /graphql?query={me}", "POST /graphql\n" HASH("ok"), "POST /other\n{");
    DENIED("POST /graphql\n" GQL("mutation AddOne {addA rm}"),
           "POST /graphql\n" GQL("mutation {addA}"), "POST /graphql\n" GQL("{me x: secret}"),
           "POST /graphql\n[" GQL("{me}") "," GQL("{secret}") "]", "POST /graphql\n" HASH("bad"),
           "POST /graphql\n" HASH("vague"), "POST /graphql\n" HASH("new"), "POST /graphql\n{",
           "POST /GraphQL/\n" GQL("mutation {rm}"), "WS /graphql");
}

static void one_denied_call_denies_its_batch(void **state)
{
    use(ONE("protocol: json-rpc, json_rpc: {max_body_bytes: 120}, rules: [{allow: {method: '*'}}], "
            "deny_rules: [{method: rm}]"));
    ALLOWED("POST /\n[" CALL("a") "," CALL("rmdir") "]");
    DENIED("GET /", "POST /\n{\"jsonrpc\":\"2.0\",\"id\":1,\"result\":1}",
           "POST /\n[" CALL("a") "," CALL("rm") "]");
    assert_memory_equal(judgement.operation.data, "rm", 2);
    DENIED("POST /\n[" CALL("a") "," CALL("a") "," CALL("a") "," CALL("a") "]");
    assert_int_equal(judgement.status, 413);
}

static void mcp_is_judged_by_method_and_tool(void **state)
{
    use(POLICY(RULE("rest", "protocol: rest, access: full")
                   RULE("mcp", "path: /mcp, " ALL_MCP ", rules: [{allow: {tool: 'read_*'}}], "
                               "deny_rules: [{tool: read_key}, {method: 'resources/*'}]")));
    ALLOWED("POST /mcp\n" CALL("tools/list"), "POST /mcp\n" TOOL("read_a.b"), "DELETE /mcp",
            "GET /mcp|Accept: text/event-stream",
            "POST /mcp\n{\"jsonrpc\":\"2.0\",\"id\":1,\"result\":{}}");
    DENIED("POST /mcp\n" TOOL("write"), "POST /mcp\n" TOOL("read_ a"),
           "POST /mcp\n" CALL("resources/list"), "POST /mcp\n" TOOL("read_key"));
    scoped_buf struct buf body = { 0 };
    judge_write_refusal(&judgement, NULL, 3, &body);
    scoped_json json_t *refusal = json_parse(buf_view(&body), &err);
    assert_int_equal(json_get_integer(refusal, "id"), 7);
    assert_non_null(strstr(body.data, "tools/call read_key matches a deny rule"));

    use(ONE("protocol: mcp, mcp: {versions: [2025-11-25]}, "
            "rules: [{allow: {method: initialize}}, {allow: {method: ping}}]"));
    ALLOWED("POST /\n" CALL("initialize"),
            "POST /|MCP-Protocol-Version: 2025-11-25\n" CALL("ping"));
    DENIED("POST /\n" CALL("ping"), "POST /|MCP-Protocol-Version: 2025-06-18\n" CALL("ping"),
           "POST /|MCP-Protocol-Version: 2025-11-25\n" CALL("tools/list"));
}

/* An empty message stands for a binary one. */
#define READ(path) "POST /\n" TOOL("read\",\"arguments\":{\"path\":" path "},\"a\":\"")

static void a_tool_is_held_to_its_arguments(void **state)
{
    use(ONE(ALL_MCP ", rules: [{allow: {tool: read, where: {path: {under: /data}}}}], "
                    "deny_rules: [{tool: '*', where: {path: {under: /data/keys}}}]"));
    ALLOWED(READ("\"/data/a\""));
    DENIED(READ("\"/etc/a\""), READ("\"/data/../etc\""), READ("[\"/data/a\"]"),
           READ("\"/data/keys/a\""), "POST /\n" TOOL("read"));
}

static void a2a_is_judged_by_operation_on_every_binding(void **state)
{
    use(ONE("protocol: a2a, rules: [{allow: {method: SendMessage}}, {allow: {method: '*Task'}}], "
            "deny_rules: [{method: CancelTask}]"));
    ALLOWED("GET /.well-known/agent-card.json", "POST /\n" CALL("message/send"),
            "POST /rest/message:send\n{}", "GET /rest/acme/tasks/t", "POST /\n" CALL("GetTask"));
    DENIED("POST /\n" CALL("CancelTask"), "POST /\n" CALL("tasks/cancel"), "POST /tasks/t:cancel",
           "GET /tasks", "GET /extendedAgentCard", "GET /health",
           "POST /message:send\n{\"configuration\":{\"pushNotification\":{}}}");
    assert_true(cursor_is(judgement.operation, "CreateTaskPushNotificationConfig"));

    use(ONE("protocol: a2a, rules: [{allow: {method: '*'}}], deny_rules: [{method: '*Card'}]"));
    ALLOWED("POST /tasks/t:cancel", "POST /\n" CALL("acme/Audit"));
    DENIED("GET /.well-known/agent.json");
}

static void a_websocket_is_no_way_round(void **state)
{
    use(ONE("access: read-only"));
    ALLOWED("WS /");
    DENIED("WS /\nhi", "WS /\n");
    use(ONE("access: read-write"));
    ALLOWED("WS /\nhi", "WS /\n");
    use(POLICY(RULE("rest", "protocol: rest, access: full")
                   RULE("ws", "protocol: websocket, path: /ro, access: read-only")));
    ALLOWED("WS /ro", "WS /other\nhi", "POST /ro");
    DENIED("WS /ro\nhi");
    use(ONE("protocol: websocket, access: read-write, deny_rules: [{method: WEBSOCKET_TEXT, path: "
            "/ro}]"));
    ALLOWED("WS /a\nhi", "WS /ro");
    DENIED("GET /a", "WS /ro\nhi", "WS /ro\n");
    use(ONE("protocol: websocket, rules: [{allow: {method: GET, path: /}}, "
            "{allow: {operation_type: subscription, fields: [news]}}]"));
    ALLOWED("WS /\n{\"type\":\"connection_init\"}", "WS /\n" SUBSCRIBE("subscription {news}"));
    DENIED("WS /\n" SUBSCRIBE("mutation {news}"), "WS /\nhi", "WS /\n");
}

static void audit_mode_yields_to_whatever_enforces(void **state)
{
    use(ONE("access: read-only, enforcement: audit, deny_rules: [{path: /a}]"));
    ALLOWED("GET /");
    AUDITED("POST /", "GET /a");
    DENIED("GET /%zz");
    use(POLICY(RULE("a", "access: read-only, enforcement: audit")
                   RULE("b", "path: /b/**, access: read-only, deny_rules: [{path: /b/c}]")));
    AUDITED("POST /a");
    DENIED("POST /b", "GET /b/c");
}

static void rules_beat_a_tunnel_for_the_programs_that_they_name(void **state)
{
    assert_false(use(ONE("protocol: tcp")).inspected);
    assert_false(policy_terminates(policy));
    DENIED("GET /");
    assert_false(
        use(POLICY(RULE("open", "tls: skip") "  wide: {endpoints: [{host: '**.a.test', port: 443, "
                                             "access: read-only}]}\n"
                                             "  exact: {endpoints: [{host: x.a.test, port: 443}]}\n"
                                             "  git: {endpoints: [{host: a.test, port: 443, path: "
                                             "/git, access: read-only}], "
                                             "binaries: [{path: '**/git'}]}\n"))
            .inspected);
    assert_true(policy_terminates(policy));
    assert_true(connect_to("x.a.test").inspected);
    DENIED("POST /");
    strv_add(&programs, "/usr/bin/git");
    assert_true(connect_to("a.test").inspected);
    strv_free(&programs);
    ALLOWED("GET /git");
    DENIED("POST /git", "GET /other");
}

static enum network_reason reach(const char *text)
{
    struct in6_addr address;
    assert_true(address_parse(text, &address));
    return network_decide_address(policy->network, &query, &address).reason;
}

#define RANGE(keys) "  range: {endpoints: [{allowed_ips: [10.0.0.0/8], port: 443, " keys "}]}\n"

static void a_range_neither_lends_its_rules_nor_loses_them(void **state)
{
    use(POLICY(RULE("a", "access: read-only") RANGE("protocol: rest, access: full")));
    DENIED("POST /");
    connect_to("b.test");
    ALLOWED("POST /");
    assert_int_equal(reach("10.0.0.1"), NETWORK_ALLOWED);
    assert_int_equal(reach("192.0.2.1"), NETWORK_ADDRESS_UNLISTED);

    assert_false(use(POLICY(RULE("a", "protocol: tcp") RANGE("access: read-only"))).inspected);
    assert_int_equal(reach("192.0.2.1"), NETWORK_ALLOWED);
    assert_int_equal(reach("10.0.0.1"), NETWORK_ADDRESS_RULED);

    use(POLICY(RULE("a", "protocol: tcp")
                   RULE("b", "access: read-only, allowed_ips: [10.0.0.0/8]")));
    assert_int_equal(reach("192.0.2.1"), NETWORK_ADDRESS_UNLISTED);
}

static void a_found_file_only_denies(void **state)
{
    const char *found = POLICY(RULE("a", "access: full, deny_rules: [{method: DELETE}]")
                                   RULE("b", "path: /mcp, " ALL_MCP ", deny_rules: [{tool: rm}]"));
    assert_false(use_both("", found).allowed);
    use_both(ONE("access: read-only"), found);
    DENIED("POST /", "POST /mcp\n" TOOL("ls"));
    assert_true(use_both(ONE("protocol: tcp"), found).inspected);
    ALLOWED("POST /", "POST /mcp\n" TOOL("ls"));
    DENIED("POST /mcp\n" TOOL("rm"));
    DENIED("DELETE /", "POST /mcp\n{", "WS /mcp", "GET /a%2Fb");
}

static struct network_verdict use_provider(const char *text, const char *endpoints)
{
    scoped(layer_free) struct layer merged = { 0 };
    scoped(layer_free) struct layer layer = { 0 };
    scoped_tree struct tree *tree = tree_parse("type.yaml", view(endpoints), &err);
    lay(&merged, text, true);
    assert_true(layer_add_provider(&layer, &(struct provider_source){ "key", tree }, &err));
    layer_merge(&merged, &layer);
    assert_true(layer_check_providers(&merged, &err));
    return use_layers(&merged);
}

static void a_key_goes_where_it_is_bound_and_lifts_no_rule(void **state)
{
    const char *endpoints =
        "[{host: a.test, port: 443, path: /v1/**, protocol: rest, access: full}]";
    use_provider("", endpoints);
    DENIED("GET /v2");
    ALLOWED("DELETE /v1/a%2Fb");
    assert_int_equal(judgement.options.provider_count, 1);
    assert_string_equal(judgement.options.providers[0], "key");
    use_provider(ONE("protocol: tcp"), endpoints);
    ALLOWED("GET /v2");
    assert_int_equal(judgement.options.provider_count, 0);
    use_provider(ONE("access: read-only, credential_signing: 'sigv4:body', signing_service: s3"),
                 endpoints);
    DENIED("POST /v1");
    ALLOWED("GET /v1");
    assert_int_equal(judgement.options.provider_count, 1);
    assert_int_equal(judgement.options.signing, SIGNING_SIGV4_BODY);

    scoped(layer_free) struct layer merged = { 0 };
    lay(&merged, ONE("credential_binding: {provider: key}, allow_uninspected_credentials: true"),
        true);
    assert_false(layer_check_providers(&merged, &err));
    assert_false(use_layers(&merged).inspected);
}

#define TYPE(keys) "[{host: a.test, port: 443, " keys "}]"

static bool carries_key(const char *request)
{
    ALLOWED(request);
    return judgement.options.provider_count > 0;
}

static void a_key_lifts_no_rule_for_another_program(void **state)
{
    const char *text = POLICY("  a: {endpoints: [{host: a.test, port: 443, access: read-only}], "
                              "binaries: [{path: /bin/curl}]}\n");
    assert_true(use_provider("", TYPE("access: full")).allowed);
    assert_int_equal(use_provider(text, TYPE("access: full")).reason, NETWORK_NO_PROGRAM);
    DENIED("DELETE /");
    strv_add(&programs, "/bin/curl");
    assert_true(connect_to("a.test").inspected);
    strv_free(&programs);
    assert_true(carries_key("GET /"));
    DENIED("DELETE /");

    use_provider(POLICY(RANGE("access: read-only")), TYPE("access: read-write"));
    assert_int_equal(reach("10.0.0.1"), NETWORK_ADDRESS_RULED);
    assert_int_equal(reach("192.0.2.1"), NETWORK_ALLOWED);
}

static void a_types_rules_are_a_ceiling(void **state)
{
    const char *type = TYPE("path: /v1/**, access: read-only, deny_rules: [{path: /v1/keys}]");
    use_provider("", type);
    assert_true(carries_key("GET /v1/a") && judgement.options.lent);
    DENIED("DELETE /v1/a", "GET /v2", "GET /v1/keys", "GET /v1/..%2Fv2");
    use_provider(ONE("rules: [{allow: {method: GET, path: /ok}}]"), type);
    DENIED("GET /v1/a");
    assert_false(carries_key("GET /ok"));
    use_provider(ONE("access: full"), type);
    assert_true(carries_key("GET /v1/a") && !judgement.options.lent);
    assert_false(carries_key("DELETE /v1/a") || carries_key("GET /v2") ||
                 carries_key("GET /v1/keys"));

    use_provider(ONE("access: read-write"), TYPE("protocol: graphql, access: read-only"));
    assert_true(carries_key("POST /\n" GQL("{a}")));
    assert_false(carries_key("POST /\n" GQL("mutation {a}")) || carries_key("POST /\n{"));
    use_provider(ONE("access: read-write"),
                 TYPE("path: /ro, protocol: websocket, access: read-only"));
    ALLOWED("WS /ro", "WS /other\nhi");
    DENIED("WS /ro\nhi");
}

static void nearby_paths_lift_nothing(void **state)
{
    use(POLICY(RULE("rest", "access: read-write, deny_rules: [{path: /admin/users}, {path: /x/**}]")
                   RULE("gql", "path: /graphql, protocol: graphql, access: read-only")
                       RULE("docs", "path: /graphql/docs/**, access: read-write")
                           RULE("list", "path: /admin/users.csv, access: read-only")));
    ALLOWED("POST /graphql\n" GQL("{a}"));
    ALLOWED("POST /graphqlx", "POST /graphql/docs/a", "GET /admin/users.csv", "GET /admin/users/1",
            "GET /admin/users.d/a", "GET /admin/users2.json");
    DENIED("GET /admin/users.json", "GET /admin/Users.tar.gz/", "GET /x.json");
    static const char *const near[] = { "/graphql/x", "/graphql.json", "/GraphQL", "/graphql/",
                                        "/graphql.json/x" };
    for (size_t i = 0; i < ARRAY_LEN(near); i++) {
        scoped_free char *request = xasprintf("POST %s\n" GQL("mutation {a}"), near[i]);
        DENIED(request);
        assert_non_null(strstr(judgement.reason, "by another path than its own"));
    }
    use(POLICY(RULE("rest", "access: read-write") RULE("mcp", "path: /, " ALL_MCP)));
    ALLOWED("POST /a");
}

static void the_middleware_opens_the_tunnels_that_it_selects(void **state)
{
    assert_true(use(ONE("protocol: tcp") "  b: {endpoints: [{host: b.test, port: 443}]}\n"
                                         "network_middlewares: {m: {middleware: openshell/regex, "
                                         "endpoints: {include: ['*.Test'], exclude: [b.test]}}}")
                    .inspected);
    ALLOWED("POST /", "WS /\nhi");
    assert_true(judgement.options.redact && !judgement.options.redact_fails_open);
    DENIED("WS /\n");
    assert_false(connect_to("b.test").inspected);
}

/* Properties */

static const char *pick(const char *const *choices, size_t count, unsigned *seed)
{
    return choices[(size_t)rand_r(seed) % count];
}

#define PICK(...)                                                                                  \
    pick((const char *const[]){ __VA_ARGS__ }, ARRAY_LEN(((const char *const[]){ __VA_ARGS__ })),  \
         seed)

static void draw_rule(struct buf *out, unsigned id, unsigned *seed)
{
    buf_printf(out, RULE("r%u", "path: %s, enforcement: %s, %s"), id, PICK("/**", "/a/**", "/a/b"),
               PICK("enforce", "enforce", "audit"),
               PICK("access: read-only", "access: full, deny_rules: [{method: POST, path: /a/*}]",
                    "protocol: graphql, access: read-only",
                    "protocol: websocket, access: read-write",
                    "protocol: graphql, access: full, deny_rules: [{operation_type: mutation}]",
                    (ALL_MCP ", deny_rules: [{tool: rm}]"),
                    "protocol: json-rpc, rules: [{allow: {method: '*'}}]"));
}

static void neither_a_found_file_nor_a_tunnel_ever_widens(void **state)
{
    static const char *const requests[] = {
        "GET /",
        "GET /a/b",
        "POST /a/b\n" GQL("{a}"),
        "POST /a/b\n" GQL("mutation {a}"),
        "POST /a\n" TOOL("rm"),
        "POST /a/c\n" TOOL("ls"),
        "WS /a/b\nhi",
        "DELETE /a/b",
    };
    unsigned narrowed = 0;
    for (unsigned round = 0, seed = 1; round < 500; round++) {
        scoped_buf struct buf trusted = { 0 };
        scoped_buf struct buf found = { 0 };
        buf_add_text(&trusted, POLICY(""));
        buf_add_text(&found, POLICY(""));
        for (unsigned id = 0; id <= round % 3; id++) {
            draw_rule(&trusted, id, &seed);
            draw_rule(&found, id, &seed);
        }
        bool before[ARRAY_LEN(requests)];
        use(trusted.data);
        for (size_t i = 0; i < ARRAY_LEN(requests); i++)
            before[i] = strcmp(ask(requests[i]), "deny") != 0;
        buf_add_text(&trusted, RULE("open", "protocol: tcp"));
        use_both(trusted.data, found.data);
        for (size_t i = 0; i < ARRAY_LEN(requests); i++) {
            bool after = strcmp(ask(requests[i]), "deny") != 0;
            if (after && !before[i])
                fail_msg("%s\n%s\n%s", trusted.data, found.data, requests[i]);
            narrowed += before[i] && !after;
        }
    }
    assert_true(narrowed > 50);
}

static void draw_path(struct buf *out, bool wild, unsigned *seed)
{
    for (int parts = 1 + rand_r(seed) % 3; parts > 0; parts--)
        buf_printf(out, "/%s",
                   wild && rand_r(seed) % 4 == 0 ? PICK("*", "a*", "{a,b}")
                                                 : PICK("a", "ab", "A", "b", "a-"));
}

static void the_index_misses_no_rule(void **state)
{
    for (unsigned round = 0, seed = 1; round < 200; round++) {
        bool deny = round % 2;
        scoped(pattern_free) struct pattern all = { 0 };
        scoped_buf struct buf rules = { 0 };
        for (int i = 0; i < 12; i++) {
            scoped_buf struct buf glob = { 0 };
            draw_path(&glob, true, &seed);
            assert_null(pattern_add(&all, glob.data));
            buf_printf(&rules, deny ? "{path: '%s'}," : "{allow: {method: GET, path: '%s'}},",
                       glob.data);
        }
        scoped_free char *text =
            xasprintf(ONE("%srules: [%s]"), deny ? "access: full, deny_" : "", rules.data);
        use(text);
        for (int i = 0; i < 50; i++) {
            scoped_buf struct buf request = { 0 };
            buf_add_text(&request, "GET ");
            draw_path(&request, false, &seed);
            bool matched = pattern_matches(&all, view(request.data + 4),
                                           PATTERN_PATH | (deny ? PATTERN_LOOSE : 0));
            assert_string_equal(ask(request.data), matched == deny ? "deny" : "allow");
        }
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(presets_allow_their_methods),
        cmocka_unit_test(what_was_judged_is_what_is_sent),
        cmocka_unit_test(every_value_must_match_to_allow_and_one_to_deny),
        cmocka_unit_test(graphql_is_judged_by_its_root_fields),
        cmocka_unit_test(one_denied_call_denies_its_batch),
        cmocka_unit_test(mcp_is_judged_by_method_and_tool),
        cmocka_unit_test(a_tool_is_held_to_its_arguments),
        cmocka_unit_test(a2a_is_judged_by_operation_on_every_binding),
        cmocka_unit_test(a_websocket_is_no_way_round),
        cmocka_unit_test(audit_mode_yields_to_whatever_enforces),
        cmocka_unit_test(rules_beat_a_tunnel_for_the_programs_that_they_name),
        cmocka_unit_test(a_range_neither_lends_its_rules_nor_loses_them),
        cmocka_unit_test(a_found_file_only_denies),
        cmocka_unit_test(a_key_goes_where_it_is_bound_and_lifts_no_rule),
        cmocka_unit_test(a_key_lifts_no_rule_for_another_program),
        cmocka_unit_test(a_types_rules_are_a_ceiling),
        cmocka_unit_test(nearby_paths_lift_nothing),
        cmocka_unit_test(the_middleware_opens_the_tunnels_that_it_selects),
        cmocka_unit_test(neither_a_found_file_nor_a_tunnel_ever_widens),
        cmocka_unit_test(the_index_misses_no_rule),
    };
    return cmocka_run_group_tests(tests, NULL, release);
}
