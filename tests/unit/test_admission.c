#include "expect.h"
#include "inbound_rig.h"
#include "net_samples.h"

#include "policy/inbound/index.h"
#include "protocol/mcp_arguments.h"

static struct error err;
static char named[256];

/* `operation` is METHOD or METHOD:TARGET; NULL asks about the identity alone. */
static bool allows(const char *const *layers, enum protocol protocol, const char *name,
                   const char *operation)
{
    struct inbound_policy *policy = rig_policy(layers);
    struct service service = { "s", 1, protocol };
    scoped_free char *caller = xasprintf(BOX "%s", name);
    struct admission *admission = admission_new(policy, &service, caller);
    struct operation call = { OPERATION_CALL, .target = rig_view(operation ?: "") };
    if (!cursor_until(&call.target, ':', &call.name))
        call = (struct operation){ OPERATION_CALL, call.target };
    struct admission_verdict verdict = operation
                                           ? admission_decide(admission, &call, arguments_apply)
                                           : admission_admit(admission);
    snprintf(named, sizeof named, "%s %s", verdict.layer, verdict.rule);
    admission_free(admission);
    inbound_free(policy);
    return verdict.allowed;
}

#define a2a(layers, ...) allows(layers, PROTOCOL_A2A, __VA_ARGS__)
#define mcp(layers, ...) allows(layers, PROTOCOL_MCP, __VA_ARGS__)

static const char design[] =
    ENTRIES A2A_ENTRY("*", "allow: [SendMessage, GetTask], deny: [CancelTask]")
        A2A_ENTRY("admin-*", "allow: ['*'], id: admins") A2A_ENTRY("admin-x", "allow: [GetTask]");

static void the_most_specific_caller_decides(void **state)
{
    const char *const *layers = LAYERS("project", design);
    assert_true(a2a(layers, "a", "SendMessage"));
    assert_false(a2a(layers, "a", "CancelTask"));
    assert_string_equal(named, "project inbound:" BOX "*");
    assert_false(a2a(layers, "a", "ListTasks"));
    assert_true(a2a(layers, "admin-1", "CancelTask"));
    assert_string_equal(named, "project admins");
    assert_true(a2a(layers, "admin-x", "GetTask"));
    assert_false(a2a(layers, "admin-x", "SendMessage"));
    assert_false(a2a(layers, "ADMIN-1", "CancelTask"));
    assert_false(a2a(layers, "admin-1/below", "GetTask"));
    assert_string_equal(named, "default inbound_policy");
    assert_false(mcp(layers, "a", "ping"));

    layers = LAYERS("project",
                    ENTRIES A2A_ENTRY("a*", "allow: ['*']") A2A_ENTRY("*b", "deny: [CancelTask]")
                        A2A_ENTRY("ab*", "allow: ['*']") A2A_ENTRY("ab", "allow: [GetTask]"));
    assert_true(a2a(layers, "ax", "CancelTask"));
    assert_true(a2a(layers, "axb", "GetTask"));
    assert_false(a2a(layers, "axb", "CancelTask"));
    assert_false(a2a(layers, "ab", "SendMessage")); /* `ab*` has as many literals */
}

static void a_deny_holds_across_layers_and_files(void **state)
{
    static const char more[] = ENTRIES A2A_ENTRY("a", "allow: [CancelTask, ListTasks]");
    for (size_t i = 0; i < 2; i++) {
        const char *const *layers = LAYERS(i ? "project" : "workspace", design, "project", more);
        assert_true(a2a(layers, "a", "ListTasks"));
        assert_true(a2a(layers, "a", "SendMessage"));
        assert_false(a2a(layers, "a", "CancelTask"));
    }
    assert_false(
        a2a(LAYERS("workspace", ENTRIES A2A_ENTRY("*", "deny: [GetTask]"), "project", design), "a",
            "GetTask"));
    assert_string_equal(named, "workspace inbound:" BOX "*#workspace");
}

static void identity_alone_admits_only_without_a_protocol(void **state)
{
    const char *const *layers = LAYERS("project", ENTRIES ENTRY("a", "") MCP_ENTRY("b", ""));
    assert_true(allows(layers, PROTOCOL_TCP, "a", NULL));
    assert_false(allows(layers, PROTOCOL_TCP, "b", NULL));
    assert_false(mcp(layers, "a", "ping"));
    assert_true(mcp(layers, "b", "ping"));
    assert_true(mcp(LAYERS("project", "services: {s: {port: 1}}"), "c", "tools/call:x"));
    assert_false(allows(LAYERS("project", "inbound_policy: []"), PROTOCOL_TCP, "c", NULL));
}

static void some_operations_are_implied(void **state)
{
    static const char *const implied[] = { "initialize",
                                           "notifications/initialized",
                                           "ping",
                                           "server/discover",
                                           "notifications/cancelled",
                                           "tools/list",
                                           "resources/templates/list",
                                           "subscriptions/listen" };
    const char *const *layers =
        LAYERS("project",
               ENTRIES MCP_ENTRY("a", "allow: ['tools/call:read_*']") MCP_ENTRY("b", "deny: ['*']")
                   A2A_ENTRY("a", "") A2A_ENTRY("b", "deny: [GetAgentCard]"));
    for (size_t i = 0; i < ARRAY_LEN(implied); i++) {
        assert_true(mcp(layers, "a", implied[i]));
        assert_false(mcp(layers, "b", implied[i]));
        assert_false(mcp(layers, "c", implied[i]));
    }
    assert_true(mcp(layers, "a", "tools/call:read_file"));
    assert_false(mcp(layers, "a", "tools/call:READ_file"));
    assert_false(mcp(layers, "a", "prompts/get:read_file"));
    assert_false(mcp(layers, "a", "subscriptions/listen:file:///x"));
    assert_false(mcp(layers, "a", "tasks/list"));
    assert_true(a2a(layers, "a", "GetAgentCard"));
    assert_false(a2a(layers, "a", "GetExtendedAgentCard"));
    assert_false(a2a(layers, "b", "GetAgentCard"));
}

static void roots_need_their_name_and_denies_ignore_case(void **state)
{
    const char *const *layers =
        LAYERS("project", ENTRIES MCP_ENTRY("a", "allow: ['*', 'roots/*'], deny: ['*:rm']")
                              MCP_ENTRY("b", "allow: [roots/list]"));
    assert_false(mcp(layers, "a", MCP_ROOTS));
    assert_false(mcp(layers, "a", MCP_ROOTS_CHANGED));
    assert_true(mcp(layers, "b", MCP_ROOTS));
    assert_true(mcp(layers, "a", "tools/call:rmdir"));
    assert_false(mcp(layers, "a", "tools/call:RM"));
}

static void an_untrusted_layer_only_narrows(void **state)
{
    static const char theirs[] =
        "services: {s: {port: 1}}\n" ENTRIES A2A_ENTRY("a", "allow: ['*'], deny: [GetTask]")
            A2A_ENTRY("a/b", "allow: ['*']");
    const char *const *orders[] = { LAYERS("workspace", design, "untrusted", theirs),
                                    LAYERS("untrusted", theirs, "agent", design) };
    for (size_t i = 0; i < ARRAY_LEN(orders); i++) {
        assert_true(a2a(orders[i], "a", "SendMessage"));
        assert_false(a2a(orders[i], "a", "GetTask"));
        assert_false(a2a(orders[i], "a", "ListTasks"));
        assert_false(a2a(orders[i], "a/b", "GetAgentCard"));
    }
    assert_true(a2a(LAYERS("untrusted", theirs), "a", "SendMessage"));
    assert_false(a2a(LAYERS("untrusted", theirs), "b", "SendMessage"));
    assert_false(a2a(LAYERS("workspace", "inbound_policy: []", "untrusted", theirs), "a", NULL));
    scoped_json json_t *document = rig_document(LAYERS("untrusted", theirs), &err);
    assert_null(json_object_get(document, "services"));
}

static void a_lock_is_a_ceiling(void **state)
{
    static const char *const beyond[] = { ENTRIES A2A_ENTRY("a", "allow: [ListTasks]"),
                                          ENTRIES A2A_ENTRY("a/b", ""), ENTRIES ENTRY("a", "") };
    for (size_t i = 0; i < ARRAY_LEN(beyond); i++) {
        json_decref(rig_document(LAYERS("workspace", design, "project", beyond[i]), &err));
        assert_null(rig_document(LAYERS("locked", design, "project", beyond[i]), &err));
        assert_string_equal(err.code, "rule_locked");
        assert_int_equal(err.line, 2);
    }
    /* This passes the check, though it also names admin-x. */
    const char *const *layers =
        LAYERS("locked", design, "project",
               ENTRIES A2A_ENTRY("admin-*", "allow: ['*'], deny: [ListTasks]"));
    assert_true(a2a(layers, "admin-1", "CancelTask"));
    assert_false(a2a(layers, "admin-1", "ListTasks"));
    assert_false(a2a(layers, "admin-x", "CancelTask"));
}

static void order_and_spelling_do_not_matter(void **state)
{
    static const char one[] = ENTRIES MCP_ENTRY(
        "a", "allow: [ping, {operation: 'tools/call:x', where: {p: {under: [/a, /b]}}}]")
        MCP_ENTRY("b", "deny: []");
    static const char two[] = ENTRIES MCP_ENTRY("b", "") ENTRY(
        "a", "allow: [{where: {p: {under: [/b/, /a], optional: no}}, operation: 'tools/call:x'},"
             "{operation: ping}, ping], protocol: MCP");
    scoped_json json_t *a = rig_document(LAYERS("project", one, "project", design), &err);
    scoped_json json_t *b = rig_document(LAYERS("project", design, "project", two), &err);
    assert_true(a && json_equal(a, b));
}

static void services_take_the_named_protocol(void **state)
{
    static const char services[] = "services: {a: {port: 1}, b: {port: 2, protocol: tcp}, "
                                   "c: {port: 3, protocol: mcp, path: /mcp/, listen: '[0::1]:9'}}";
    struct inbound_policy *policy = rig_policy(LAYERS("workspace", design, "project", services));
    assert_int_equal(inbound_find_service(policy, 1)->protocol, PROTOCOL_A2A);
    assert_int_equal(inbound_find_service(policy, 2)->protocol, PROTOCOL_TCP);
    assert_string_equal(inbound_find_service(policy, 3)->path, "/mcp");
    assert_int_equal(inbound_find_service(policy, 3)->listen_port, 9);
    assert_null(inbound_find_service(policy, 4));
    inbound_free(policy);
}

#define WHERE(tests) ENTRIES MCP_ENTRY("a", "allow: [{operation: tools/call, where: " tests "}]")

static void mistakes_are_named(void **state)
{
    static const struct {
        const char *text, *said;
    } cases[] = {
        { ENTRIES A2A_ENTRY("a", "deny: [CancelTsk]"), "did you mean `CancelTask`" },
        { ENTRIES A2A_ENTRY("a", "deny: [tasks/cancel]"), "write `CancelTask`" },
        { ENTRIES A2A_ENTRY("a", "deny: ['CancelTask:1']"), "takes none" },
        { ENTRIES MCP_ENTRY("a", "deny: ['tool/call:rm']"), "did you mean `tools/call`" },
        { ENTRIES MCP_ENTRY("a", "deny: ['Tools/Call']"), "did you mean `tools/call`" },
        { ENTRIES MCP_ENTRY("a", "deny: [delete_file]"), "`tools/call:delete_file`" },
        { ENTRIES MCP_ENTRY("a", "deny: [acme/reindex]"), "custom: true" },
        { ENTRIES MCP_ENTRY("a", "deny: ['tols/*']"), "not an MCP method" },
        { ENTRIES MCP_ENTRY("a", "deny: ['tools/list:x']"), "takes none" },
        { ENTRIES MCP_ENTRY("a", "deny: ['tools/call: rm']"), "a space beside" },
        { ENTRIES MCP_ENTRY("a", "deny: [tools/call: rm]"), "no space after the colon" },
        { ENTRIES ENTRY("a", "allow: [ping]"), "by identity alone" },
        { ENTRIES "- {caller: agent}", "not a SPIFFE ID" },
        { ENTRIES "- {caller: 'spiffe://T/a'}", "not a SPIFFE ID" },
        { ENTRIES "- {protocol: mcp}", "no `caller`" },
        { "inbound_policy:", "has no value" },
        { WHERE("{p: {under: data}}"), "not absolute" },
        { WHERE("{p: {under: /a/../b}}"), "holds `..`" },
        { WHERE("{p: {undr: /a}}"), "did you mean `under`" },
        { WHERE("{p: {optional: true}}"), "exactly one test" },
        { WHERE("{p: {is: [a, 1]}}"), "different types" },
        { WHERE("{'p[0]': {is: a}}"), "does not name an argument" },
        { WHERE("{}"), "is empty" },
        { "services: {s: {}}", "no `port`" },
        { "services: {s: {port: 1}, t: {port: 1}}", "differ in `name`" },
        { "services: {s: {port: 1, listen: 'localhost:1'}}", "IP address" },
        { "services: {s: {port: 1, path: /x}}", "has no `path`" },
        { "services: {s: {port: 1}}\n" ENTRIES MCP_ENTRY("a", "") A2A_ENTRY("a", ""), "several" },
    };
    for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
        assert_null(rig_document(LAYERS("project", cases[i].text), &err));
        if (!err.line || (!strstr(err.message, cases[i].said) && !strstr(err.hint, cases[i].said)))
            fail_msg("%s\n%u: %s; %s", cases[i].text, err.line, err.message, err.hint);
    }
    assert_true(
        mcp(LAYERS("project", ENTRIES MCP_ENTRY("a", "allow: [{operation: a/b, custom: true}]")),
            "a", "a/b"));
}

static char *random_word(size_t longest)
{
    char *word = xcalloc(longest + 1, 1);
    for (size_t i = pick(longest + 1); i-- > 0;)
        word[i] = "abB:"[pick(4)];
    return word;
}

static void the_index_finds_every_start_and_nothing_else(void **state)
{
    struct index index = { 0 };
    for (size_t i = 0; i < 300; i++) {
        char *key = random_word(6);
        index_add(&index, rig_view(key), (struct cursor){ 0 }, key);
    }
    index_seal(&index);
    for (size_t round = 0; round < 2000; round++) {
        scoped_free char *head = random_word(4);
        scoped_free char *tail = random_word(4);
        scoped_free char *text = xasprintf("%s:%s", head, tail);
        size_t starts = 0;
        for (size_t i = 0; i < index.count; i++)
            starts += strncasecmp(text, index.items[i].value, index.items[i].len) == 0;
        for (const struct index_item *item = index_find(&index, rig_view(head), rig_view(tail));
             item; item = item->parent, starts--)
            assert_int_equal(strncasecmp(text, item->value, item->len), 0);
        assert_int_equal(starts, 0);
    }
    index_free(&index, free);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_most_specific_caller_decides),
        cmocka_unit_test(a_deny_holds_across_layers_and_files),
        cmocka_unit_test(identity_alone_admits_only_without_a_protocol),
        cmocka_unit_test(some_operations_are_implied),
        cmocka_unit_test(roots_need_their_name_and_denies_ignore_case),
        cmocka_unit_test(an_untrusted_layer_only_narrows),
        cmocka_unit_test(a_lock_is_a_ceiling),
        cmocka_unit_test(order_and_spelling_do_not_matter),
        cmocka_unit_test(services_take_the_named_protocol),
        cmocka_unit_test(mistakes_are_named),
        cmocka_unit_test(the_index_finds_every_start_and_nothing_else),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
