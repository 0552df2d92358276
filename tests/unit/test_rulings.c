/* `rules` and `locked`, through the layers. */
#include "layers_rig.h"

#include "base/clock.h"

static void deny_beats_ask_beats_allow_in_any_layer(void **state)
{
    static const char *const rules[] = {
        "rules: [{allow: {host: '*.a.test'}}, {allow: {tool: '*'}}, {allow: {command: 'git *'}}]",
        "rules: [{ask: {host: 'x*.a.test'}}, {ask: {tool: 'W*'}}, {ask: {command: 'git p* *'}}]",
        "rules: [{deny: {host: xx.a.test}}, {deny: {tool: write}}, {deny: {command: 'git push "
        "*'}}]",
    };
    static const char *const names[] = { "workspace", "project", "agent" };
    for (size_t i = 0; i < 3; i++) {
        layers(rules[i], rules[(i + 1) % 3], rules[(i + 2) % 3]);
        assert_int_equal(on_host("y.a.test", 443), ACTION_ALLOW);
        assert_int_equal(on_host("x.a.test", 443), ACTION_ASK);
        assert_int_equal(on_host("xx.a.test", 443), ACTION_DENY);
        assert_true(verdict_in(out.policy, "x.a.test", 443, "/x", true).allowed);
        assert_false(verdict_in(out.policy, "xx.a.test", 443, "/x", true).allowed);
        assert_int_equal(policy_decide_tool(out.policy, "Edit").effect, ACTION_ALLOW);
        assert_int_equal(policy_decide_tool(out.policy, "WebFetch").effect, ACTION_ASK);
        assert_int_equal(policy_decide_tool(out.policy, "Write").effect, ACTION_DENY);
        assert_int_equal(command_in(out.policy, "git log").effect, ACTION_ALLOW);
        assert_int_equal(command_in(out.policy, "git pull").effect, ACTION_ASK);
        struct action_verdict verdict = command_in(out.policy, "git-push origin");
        assert_int_equal(verdict.effect, ACTION_DENY);
        assert_string_equal(verdict.rule, "deny:command:git push *");
        assert_string_equal(policy_rule_layer(out.policy, verdict.rule), names[2 - i]);
        assert_null(command_in(out.policy, "ls").rule);
    }
}

static void a_rule_without_a_port(void **state)
{
    layers("network_policies: {n: {endpoints: [{host: '*.a.test', ports: [22, 443]}]}}",
           "rules: [{allow: {host: b.test}}, {ask: {host: c.test}}, {deny: {host: d.a.test}},\n"
           "        {deny: {host: 'e.a.test:22'}}, {allow: {host: f.test, ports: [9, 8]}}]",
           NULL);
    assert_int_equal(on_host("b.test", 80), ACTION_ALLOW);
    assert_int_equal(on_host("b.test", 22), ACTION_DENY);
    assert_int_equal(on_host("c.test", 22), ACTION_ASK);
    assert_int_equal(on_host("d.a.test", 22), ACTION_DENY);
    assert_int_equal(on_host("e.a.test", 22), ACTION_DENY);
    assert_int_equal(on_host("e.a.test", 443), ACTION_ALLOW);
    assert_int_equal(on_host("f.test", 8), ACTION_ALLOW);
    assert_int_equal(on_host("f.test", 443), ACTION_DENY);
    assert_string_equal(policy_rule_layer(out.policy, "n"), "workspace");
    assert_string_equal(policy_rule_layer(out.policy, NETWORK_DEFAULT_RULE), "default");
}

static void a_denied_address_is_denied_by_any_name(void **state)
{
    layers(NULL, "rules: [{allow: {host: a.test}}, {deny: {host: 10.0.0.5}}]", NULL);
    struct host host;
    struct in6_addr address = { 0 };
    assert_true(host_parse(view("a.test"), &host, NULL) && address_parse("10.0.0.5", &address));
    struct network_query query = { &host, 443, &(struct strv){ 0 } };
    assert_int_equal(network_decide_address(out.policy->network, &query, &address).reason,
                     NETWORK_DENY_RULE);
    address.s6_addr[15]++;
    assert_true(network_decide_address(out.policy->network, &query, &address).allowed);
}

static void only_their_own_wildcard_matches_sandboxes(void **state)
{
    layers(NULL,
           "network_policies: {n: {endpoints: [{host: '*.cordon.internal', port: 1},\n"
           "                                   {allowed_ips: [10.0.0.0/8], port: 2}]}}\n"
           "rules: [{ask: {host: '**', port: 3}}, {ask: {host: '**.internal', port: 4}},\n"
           "        {allow: {host: 'b.cordon.internal:5'}}, {deny: {host: '*:5'}}, {deny: {host: "
           "'db*'}}]",
           NULL);
    assert_int_equal(on_host("b.cordon.internal", 1), ACTION_ALLOW);
    assert_int_equal(on_host("cordon.internal", 1), ACTION_DENY);
    for (uint16_t port = 1; port <= 5; port++) {
        assert_int_equal(on_host("host.cordon.internal", port), ACTION_DENY);
        assert_true(port == 1 || on_host("b.cordon.internal", port) == ACTION_DENY);
    }
    assert_int_equal(on_host("8.8.8.8", 3), ACTION_ASK);
    assert_int_equal(on_host("127.0.0.1", 3), ACTION_DENY);
    assert_int_equal(on_host("db.internal", 4), ACTION_ASK);
    assert_int_equal(on_host("db1", 3), ACTION_DENY);
}

static void a_rule_is_replaced_by_id_unless_it_is_locked(void **state)
{
    const char *looser = "rules:\n  - {id: r, allow: {tool: Bash}}";
    layers("rules: [{id: r, deny: {tool: Bash}}]", looser, NULL);
    assert_int_equal(policy_decide_tool(out.policy, "Bash").effect, ACTION_ALLOW);
    assert_string_equal(policy_rule_layer(out.policy, "r"), "project");

    const char *locked = "rules: [{id: r, deny: {tool: Bash}, locked: true}]";
    assert_false(try_layers(locked, NULL, looser, NULL));
    assert_string_equal(err.code, "rule_locked");
    assert_int_equal(err.line, 2);
    layers(locked, "rules: [{id: r, deny: {tool: Bash}}]", NULL);
    assert_true(policy_decide_tool(out.policy, "Bash").locked);
}

static void an_untrusted_file_only_narrows(void **state)
{
    put("p/cordon.yaml", "locked: [limits]\n"
                         "providers: [cordon]\n"
                         "rules:\n"
                         "  - {id: r, allow: {tool: Bash}}\n"
                         "  - {id: s, deny: {tool: Edit}}\n"
                         "  - {allow: {host: b.test}}\n"
                         "  - {approved: {tool: Read}}\n"
                         "  - {ask: {host: '**.test'}}\n");
    const char *workspace = "rules: [{id: r, deny: {tool: Bash}}, {id: s, ask: {tool: Read}},\n"
                            "        {allow: {host: a.test}}]";
    layers(workspace, NULL, NULL);
    assert_int_equal(policy_decide_tool(out.policy, "Bash").effect, ACTION_DENY);
    assert_int_equal(policy_decide_tool(out.policy, "Read").effect, ACTION_ASK);
    assert_string_equal(policy_decide_tool(out.policy, "Edit").rule, "s#2");
    assert_int_equal(on_host("a.test", 443), ACTION_ASK);
    assert_int_equal(on_host("b.test", 443), ACTION_DENY);
    assert_false(verdict_in(out.policy, "b.test", 443, "/x", true).allowed);
    assert_false(out.policy->node_api || json_object_get(out.document, "locked"));
}

static void a_path_has_the_layer_that_listed_it(void **state)
{
    layers("filesystem_policy: {deny: [/srv/a]}", NULL, "filesystem_policy: {read_only: [/srv]}");
    assert_string_equal(policy_path_layer(out.policy, "deny", "/srv/a/b"), "workspace");
    assert_string_equal(policy_path_layer(out.policy, "read_only", "/srv/b"), "agent");
    assert_string_equal(policy_path_layer(out.policy, "read_only", "/usr/b"), "default");
}

static void mistakes_have_a_place(void **state)
{
    static const char *const rules[] = {
        "{}",
        "{allow: {host: a.test}, deny: {host: b.test}}",
        "{deny: {}}",
        "{deny: git push}",
        "{deny: {host: a.test, tool: Edit}}",
        "{deny: {tool: Edit, port: 1}}",
        "{deny: {tool: 'Edit '}}",
        "{deny: {command: \"git\\u00a0push\"}}",
        "{deny: {command: 'a | b'}}",
        "{deny: {host: 'https://a.test'}}",
        "{deny: {host: 'a.test:1', port: 2}}",
        "{deny: {host: '**:0'}}",
        "{allow: {host: '**'}}",
        "{allow: {host: 127.0.0.1}}",
        "{allow: {host: a.test, ports: []}}",
        "{approved: {host: '*.a.test'}}",
        "{approved: {tool: '*'}}",
        "{approved: {command: 'git *'}}",
        "{id: 'approval:x', deny: {tool: A}}",
        "{id: first, deny: {tool: A}}",
        "{deny: {tool: A}, locked: maybe}",
    };
    for (size_t i = 0; i < ARRAY_LEN(rules); i++) {
        scoped_free char *text = xasprintf("rules:\n- {id: first, ask: {tool: B}}\n- %s", rules[i]);
        if (try_layers(NULL, text, NULL, NULL) || err.line != 3 || !err.hint[0])
            fail_msg("%s: line %u: %s", rules[i], err.line, err.message);
        assert_string_equal(err.code, "policy_invalid");
    }
}

static void each_section_is_a_ceiling(void **state)
{
    static const struct {
        const char *section, *said, *tighter, *looser, *flags;
    } cases[] = {
        { "profile", "profile: read-only", "profile: read-only", "profile: workspace-write",
          "{'profile': 'workspace-write'}" },
        { "profile", "profile: read-only", "filesystem_policy: {read_write: [/srv]}",
          "filesystem_policy: {read_write: [./out]}" },
        { "limits", "limits: {wall_time: 1h}", "limits: {wall_time: 1m}", "limits: {wall_time: 2h}",
          "{'timeout': '2h'}" },
        { "filesystem_policy", "filesystem_policy: {read_only: [/srv]}",
          "filesystem_policy: {read_only: [/srv/a, ./b], deny: [./c]}",
          "filesystem_policy: {read_write: [/srv/a]}" },
        { "filesystem_policy", "filesystem_policy: {include_workdir: false}", "version: 1",
          "filesystem_policy: {include_workdir: true}" },
        { "network_policies", "rules: [{allow: {host: '*.a.test:443'}}]",
          "rules: [{allow: {host: 'b.a.test:443'}}, {deny: {host: c.a.test}}]",
          "rules: [{allow: {host: '**.a.test:443'}}]", "{'allow': ['b.a.test:22']}" },
        { "network_policies", "rules: [{id: r, deny: {host: a.test}}]", "version: 1",
          "rules: [{id: r, allow: {tool: Edit}}]" },
        { "inbound_policy", "inbound_policy: [{caller: 'spiffe://a.test/*'}]",
          "inbound_policy: [{caller: 'spiffe://a.test/b'}]",
          "inbound_policy: [{caller: 'spiffe://b.test/b'}]" },
    };
    for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
        scoped_free char *locked = xasprintf("%s\nlocked: [%s]", cases[i].said, cases[i].section);
        layers(cases[i].said, cases[i].looser, NULL);
        layers(locked, cases[i].tighter, cases[i].tighter);
        for (int way = 0; way < (cases[i].flags ? 3 : 2); way++) {
            if (try_layers(locked, way == 0 ? cases[i].looser : NULL,
                           way == 1 ? cases[i].looser : NULL, way == 2 ? cases[i].flags : NULL))
                fail_msg("%s was loosened by %s", locked, cases[i].looser);
            assert_string_equal(err.code, "rule_locked");
        }
        scoped_free char *rival = xasprintf("%s\nlocked: [%s]", cases[i].looser, cases[i].section);
        assert_false(try_layers(locked, rival, NULL, NULL));
    }
}

/* Of the CPU, in nanoseconds, for a host, a tool and a command. */
static int64_t time_decisions(int count)
{
    scoped_buf struct buf text = { 0 };
    buf_add_text(&text, "rules:\n");
    for (int i = 0; i < count; i += 4)
        buf_printf(&text,
                   "- {deny: {host: '**.h%d.test'}}\n- {allow: {host: g%d.test}}\n"
                   "- {ask: {tool: 'mcp__s%d__*'}}\n- {deny: {command: 'p%d run *'}}\n",
                   i, i, i, i);
    layers(text.data, NULL, NULL);
    int64_t start = clock_ms(CLOCK_THREAD_CPUTIME_ID), rounds = 20000;
    for (int i = 0; i < rounds; i++)
        assert_true(on_host("a.h4.test", 443) == ACTION_DENY &&
                    policy_decide_tool(out.policy, "mcp__s4__read").effect == ACTION_ASK &&
                    command_in(out.policy, "p4 run").effect == ACTION_DENY);
    return (clock_ms(CLOCK_THREAD_CPUTIME_ID) - start) * 1000000 / rounds;
}

static void ten_thousand_rules_decide_as_fast_as_a_few(void **state)
{
    int64_t few = time_decisions(12), many = time_decisions(10000);
    print_message("12 rules: %d ns; 10,000: %d ns\n", (int)few, (int)many);
    assert_true(many < few * 5);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        IN_A_PROJECT(deny_beats_ask_beats_allow_in_any_layer),
        IN_A_PROJECT(a_rule_without_a_port),
        IN_A_PROJECT(a_denied_address_is_denied_by_any_name),
        IN_A_PROJECT(only_their_own_wildcard_matches_sandboxes),
        IN_A_PROJECT(a_rule_is_replaced_by_id_unless_it_is_locked),
        IN_A_PROJECT(an_untrusted_file_only_narrows),
        IN_A_PROJECT(a_path_has_the_layer_that_listed_it),
        IN_A_PROJECT(mistakes_have_a_place),
        IN_A_PROJECT(each_section_is_a_ceiling),
        IN_A_PROJECT(ten_thousand_rules_decide_as_fast_as_a_few),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
