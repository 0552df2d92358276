/* Reading request rules: what is refused, and what means the same. */
#include "rules_rig.h"

#define MCP "protocol: mcp, "
#define REGEX "network_middlewares: {m: {middleware: openshell/regex, "

/* A `^` stands before the place that the error must name. */
static void mistakes_are_located(void **state)
{
    static const char *const cases[][2] = {
        { "protocol: ^grahpql", "mean `graphql`" },
        { "access: ^readonly", "mean `read-only`" },
        { "access: ^full, rules: [{allow: {method: GET, path: /}}]", "both" },
        { "protocol: a2a, rules: [{allow: {method: ^SendMesage}}]", "mean `SendMessage`" },
        { "protocol: a2a, deny_rules: [{method: ^canceltask}]", "write `CancelTask`" },
        { "protocol: a2a, deny_rules: [{method: ^tasks/cancel}]", "write `CancelTask`" },
        { "protocol: a2a, deny_rules: [{method: ^'Remove*'}]", "one of: SendMessage" },
        { "protocol: a2a, access: ^full", "list the methods" },
        { MCP "rules: [{allow: ^{method: ping, where: {a: {is: b}}}}]", "no `tool`" },
        { "rules: ^[]", "empty" },
        { "access: full, deny_rules: ^[]", "empty" },
        { "access: full, deny_rules: [^{}]", "empty" },
        { "access: full, deny_rules: [{method: ^DELTE}]", "mean `DELETE`" },
        { "access: full, deny_rules: [{path: ^'/a?x=1'}]", "`query`" },
        { "access: full, deny_rules: [{path: ^admin}]", "start with" },
        { "access: full, deny_rules: [{path: ^'/admin '}]", "stray" },
        { "access: full, deny_rules: [{path: ^'/a[b'}]", "without its" },
        { "access: full, deny_rules: [{^pth: /a}]", "mean `path`" },
        { "access: full, deny_rules: [{tool: ^rm}]", "protocol: mcp" },
        { "rules: [^{method: GET, path: /}]", "allow" },
        { "rules: [^{deny: {path: /}}]", "deny_rules" },
        { "rules: [{allow: ^{method: GET}}]", "no `path`" },
        { "rules: [{allow: {method: GET, path: /, query: {a: {any: ^[]}}}}]", "empty" },
        { "rules: [{allow: {method: GET, path: /, query: {a: ^[b]}}}]", "any" },
        { "protocol: graphql, rules: [{allow: ^{fields: [a]}}]", "operation_type" },
        { "protocol: websocket, rules: [{allow: {method: ^GET, operation_type: query}}]",
          "cannot" },
        { "protocol: json-rpc, access: ^full", "rules" },
        { "protocol: json-rpc, rules: [{allow: {method: ^'a.*'}}]", "wildcards" },
        { MCP "rules: [{allow: ^{method: ping, tool: a}}]", "tools/call" },
        { MCP "rules: [{allow: {params: {^arguments: a}}}]", "params.name" },
        { MCP "rules: [{allow: {tool: a}}, {allow: ^{method: 'tools/*'}}]", "every tool" },
        { MCP "rules: [{allow: {tool: a}}], deny_rules: [^{method: tools/call}]", "every tool" },
        { MCP "mcp: {strict_tool_names: false}, rules: [{allow: ^{tool: 'a*'}}]", "wildcard" },
        { MCP "mcp: {versions: [^latest]}", "date" },
        { MCP "mcp: {max_body_bytes: ^0}", "from 1" },
        { "access: read-only, mcp: ^{max_body_bytes: 1}", "protocol: mcp" },
        { "credential_signing: ^sigv4", "signing_service" },
        { "credential_signing: ^sigv4, signing_service: s3, request_body_credential_rewrite: true",
          "both" },
        { "signing_region: ^\"a\\r\\nb\"", "letters" },
    };
    for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
        scoped_free char *text = xasprintf(ONE("%s"), cases[i][0]);
        char *mark = strchr(text, '^');
        memmove(mark, mark + 1, strlen(mark));
        scoped(layer_free) struct layer layer = { 0 };
        assert_false(layer_read(&layer, "p.yaml", view(text), &err));
        if (err.line != 2 || err.column != mark - strchr(text, '\n') ||
            !(strstr(err.message, cases[i][1]) || strstr(err.hint, cases[i][1])))
            fail_msg("%s\n%u:%u: %s; %s", text, err.line, err.column, err.message, err.hint);
    }
}

static void contradictions_are_refused(void **state)
{
    static const char *const cases[][2] = {
        { ONE("protocol: rest"), "allows no request" },
        { ONE("protocol: mcp"), "allows no request" },
        { ONE("deny_rules: [{path: /a}]"), "allows no request" },
        { ONE("tls: skip, access: read-only"), "unread" },
        { ONE("protocol: tcp, path: /a"), "unread" },
        { ONE("tls: skip, credential_binding: {provider: a}"), "no secret" },
        { ONE("protocol: websocket, rules: [{allow: {operation_type: query}}, "
              "{allow: {method: WEBSOCKET_TEXT, path: /}}]"),
          "every message" },
        { ONE("tls: skip") REGEX "endpoints: {include: ['*.test']}}}", "tls: skip" },
        { REGEX "endpoints: {exclude: [a.test]}}}", "selects no host" },
        { REGEX "config: {mode: block}}}", "mode" },
        { "providers: [a/b]", "providers" },
    };
    for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
        scoped(layer_free) struct layer layer = { 0 };
        if (layer_read(&layer, "p.yaml", view(cases[i][0]), &err) ||
            !strstr(err.message, cases[i][1]))
            fail_msg("%s\n%s", cases[i][0], err.message);
        assert_string_equal(err.code, "policy_invalid");
        assert_true(err.line > 0 && err.hint[0]);
    }
}

static char *effective(const char *keys)
{
    scoped(layer_free) struct layer merged = { 0 };
    scoped_free char *text = xasprintf(ONE("%s"), keys);
    lay(&merged, text, true);
    return write_down(&merged);
}

/* The two of a row mean the same, and no two rows do. */
static void equal_meaning_has_one_spelling(void **state)
{
    static const char *const rows[][2] = {
        { "protocol: tcp", "access: full, enforcement: audit, tls: terminate" },
        { "tls: skip", "tls: skip, protocol: rest, access: full" },
        { "access: read-only",
          "protocol: REST, enforcement: enforce, path: '**', allow_encoded_slash: false, rules: ["
          "{allow: {method: options, path: '**'}}, {allow: {method: HEAD, path: '/**/'}}, "
          "{allow: {method: GET, path: '/**', query: {}}}]" },
        { "access: read-only, enforcement: audit", "enforcement: Audit, access: Read-Only" },
        { "access: full, deny_rules: [{path: /a}, {method: PUT}, {path: /%61}]",
          "access: full, deny_rules: [{method: put, path: '/**'}, {method: '*', path: /a}]" },
        { "protocol: graphql, access: full",
          "protocol: graphql, persisted_queries: deny, graphql_max_body_bytes: 4194304, "
          "rules: [{allow: {operation_type: '*'}}]" },
        { MCP "rules: [{allow: {tool: a}}]",
          MCP "mcp: {strict_tool_names: true}, "
              "rules: [{allow: {method: tools/call, params: {name: {any: [a, a]}}}}]" },
        { MCP "mcp: {max_body_bytes: 9}, rules: [{allow: {tool: {any: [a, b]}}}]",
          MCP "json_rpc: {max_body_bytes: 9}, rules: [{allow: {tool: {any: [b, a]}}}]" },
    };
    scoped_strv struct strv seen = { 0 };
    for (size_t i = 0; i < ARRAY_LEN(rows); i++) {
        scoped_free char *one = effective(rows[i][0]);
        scoped_free char *other = effective(rows[i][1]);
        assert_string_equal(one, other);
        assert_false(strv_contains(&seen, one));
        strv_add(&seen, one);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(mistakes_are_located),
        cmocka_unit_test(contradictions_are_refused),
        cmocka_unit_test(equal_meaning_has_one_spelling),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
