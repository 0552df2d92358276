/* Random policies, from a fixed seed, over a world small enough to probe whole. */
#include "layers_rig.h"

#include "policy/changes.h"
#include "policy/request.h"

enum {
    ROUNDS = 600,
};

static uint64_t seed;

static size_t roll(size_t sides)
{
    seed = seed * 6364136223846793005U + 1442695040888963407U;
    return (size_t)(seed >> 33) % sides;
}

#define PICK(...)                                                                                  \
    ({                                                                                             \
        static const char *const choices[] = { __VA_ARGS__ };                                      \
        choices[roll(ARRAY_LEN(choices))];                                                         \
    })

static const char *const hosts[] = { "a.x.test", "b.x.test", "c.d.x.test", "y.test" };
static const char *const programs[] = { "/x/curl", "/x/gh" };
static const char *const tools[] = { "Bash", "Edit", "Web" };
static const char *const commands[] = { "git push", "git log", "rm a" };
static const char *const methods[] = { "GET", "POST", "DELETE" };
static const char *const paths[] = { "/srv/a", "/srv/a/b", "/srv/c", "p", "p/d", "p/d/e" };

static const char *any_host(void)
{
    return PICK("a.x.test", "a.x.test", "b.x.test", "*.x.test", "**.x.test", "y.test");
}

static json_t *any_rule(size_t index, bool may_lock)
{
    const char *effect = PICK("allow", "ask", "deny", "approved");
    bool exact = strcmp(effect, "approved") == 0;
    json_t *subject =
        roll(2) ? json_pack("{s:s, s:o*}", "host", exact ? hosts[roll(4)] : any_host(), "ports",
                            roll(3) ? json_pack("[i]", roll(3) ? 443 : 22) : NULL)
        : exact || roll(2) ? json_pack("{s:s}", "tool", exact || roll(3) ? tools[roll(3)] : "*")
                           : json_pack("{s:s}", "command", PICK("git *", "git push *", "rm *"));
    return json_pack("{s:o*, s:o, s:b}", "id", roll(2) ? json_sprintf("r%zu", index) : NULL, effect,
                     subject, "locked", may_lock && roll(2));
}

static json_t *any_network_rule(void)
{
    json_t *endpoints = json_array();
    for (size_t n = 1 + roll(2); n > 0; n--) {
        json_t *endpoint = json_of(
            PICK("{}", "{}", "{'access': 'read-only'}", "{'access': 'read-write'}",
                 "{'access': 'read-only', 'enforcement': 'audit'}",
                 "{'access': 'full', 'path': '/a/**'}", "{'allowed_ips': ['10.0.0.0/8']}",
                 "{'access': 'full', 'deny_rules': [{'method': 'POST'}, {'method': 'PUT'}]}"));
        json_object_set_new(endpoint, "host", json_string(any_host()));
        json_object_set_new(endpoint, "ports", json_of(PICK("[443]", "[443]", "[22, 443]")));
        json_array_append_new(endpoints, endpoint);
    }
    return json_pack("{s:o, s:o*}", "endpoints", endpoints, "binaries",
                     roll(3) ? NULL : json_pack("[{s:s}]", "path", programs[roll(2)]));
}

/* JSON is YAML. A workspace says more, so that more fits beneath it. */
static json_t *any_policy(bool workspace)
{
    json_t *rules = json_array(), *network = json_object(), *files = json_object();
    for (size_t n = roll(workspace ? 6 : 3); n > 0; n--)
        json_array_append_new(rules, any_rule(n, workspace));
    for (size_t n = roll(workspace ? 4 : 2); n > 0; n--)
        json_object_set_new(network, PICK("m", "n", "r1"), any_network_rule());
    for (size_t n = roll(workspace ? 3 : 2); n > 0; n--)
        json_object_set_new(files, PICK("read_only", "read_write", "deny"),
                            json_pack("[s]", PICK("/srv/a", "/srv/a/b", "/srv/c", "./d", "./d/e")));
    json_t *policy = json_pack("{s:o, s:o, s:o, s:s*, s:{s:s*}}", "rules", rules,
                               "network_policies", network, "filesystem_policy", files, "profile",
                               roll(4) ? NULL : PICK("read-only", "workspace-write"), "limits",
                               "wall_time", roll(4) ? NULL : PICK("1m", "1h", "1d"));
    json_t *locked = json_array();
    static const char *const sections[] = { "filesystem_policy", "network_policies", "limits",
                                            "profile" };
    for (size_t i = 0; i < ARRAY_LEN(sections); i++)
        if (roll(workspace ? 2 : 8) == 0)
            json_array_append_new(locked, json_string(sections[i]));
    json_object_set_new(policy, "locked", locked);
    return policy;
}

/* With every map and list in a random order. */
static void write_shuffled(struct buf *text, json_t *value)
{
    const char *key;
    size_t i;
    json_t *item;
    if (!json_is_object(value) && !json_is_array(value)) {
        json_write(text, value);
        return;
    }
    scoped_json json_t *pairs = json_array();
    json_object_foreach (value, key, item)
        json_array_insert_new(pairs, roll(json_array_size(pairs) + 1),
                              json_pack("[O,s]", item, key));
    json_array_foreach (value, i, item)
        json_array_insert_new(pairs, roll(i + 1), json_pack("[O]", item));
    buf_add_text(text, json_is_object(value) ? "{" : "[");
    json_array_foreach (pairs, i, item) {
        key = json_string_value(json_array_get(item, 1));
        buf_printf(text, "%s%s%s", i ? ", " : "", key ?: "", key ? ": " : "");
        write_shuffled(text, json_array_get(item, 0));
    }
    buf_add_text(text, json_is_object(value) ? "}" : "]");
}

struct stack {
    json_t *workspace, *project, *agent;
    bool found; /* the project's file, which is then untrusted */
};

static void stack_free(struct stack *stack)
{
    json_decref(stack->workspace);
    json_decref(stack->project);
    json_decref(stack->agent);
}

static struct stack any_stack(void)
{
    struct stack stack = { any_policy(true) };
    stack.project = any_policy(false);
    stack.agent = roll(2) ? any_policy(false) : json_object();
    stack.found = roll(4) == 0;
    return stack;
}

static bool compile_stack(const struct stack *stack, bool workspace_alone)
{
    scoped_buf struct buf workspace = { 0 }, project = { 0 }, agent = { 0 };
    write_shuffled(&workspace, stack->workspace);
    if (!workspace_alone) {
        write_shuffled(&project, stack->project);
        write_shuffled(&agent, stack->agent);
    }
    put("p/cordon.yaml", stack->found ? project.data : NULL);
    return try_layers(workspace.data, stack->found ? NULL : project.data, agent.data, NULL);
}

static void reordering_changes_no_digest(void **state)
{
    size_t compiled = 0;
    seed = 1;
    for (int round = 0; round < ROUNDS / 2; round++) {
        scoped(stack_free) struct stack stack = any_stack();
        scoped_free char *first = compile_stack(&stack, false) ? xstrdup(out.bytes.data) : NULL;
        assert_int_equal(compile_stack(&stack, false), first != NULL);
        if (first)
            assert_string_equal(out.bytes.data, first);
        compiled += first != NULL;
    }
    assert_true(compiled > ROUNDS / 10);
}

static bool passes(const struct policy *policy, const struct network_query *query,
                   const char *method, const char *path, const char *address_text)
{
    struct in6_addr address;
    assert_true(address_parse(address_text, &address));
    struct network_verdict verdict = network_decide(policy->network, query);
    if (!verdict.allowed || !network_decide_address(policy->network, query, &address).allowed)
        return false;
    if (!verdict.inspected)
        return true;
    struct route *route = route_new(policy->network, query);
    struct request_facts facts = { view(path) };
    struct operation operation = { OPERATION_HTTP, view(method), view(path) };
    struct selection selection;
    struct endpoint_options options;
    bool allowed = route_select(route, &facts, &selection, &options).allowed &&
                   route_decide(route, &facts, &selection, selection.protocol, &operation).allowed;
    route_free(route);
    return allowed;
}

/* Whether any request passes under `new` that does not under `old`, with or without an approval. */
static bool network_widens(const struct policy *old, const struct policy *new)
{
    for (unsigned n = 0; n < 4 * 3 * 2 * 2 * 2 * 2 * 2; n++) {
        struct host host;
        scoped_strv struct strv program = { 0 };
        unsigned bits = n / 12;
        assert_true(host_parse(view(hosts[n % 4]), &host, NULL));
        strv_add(&program, programs[bits & 1]);
        struct network_query query = { &host, bits & 2 ? 443 : 22, &program, bits & 4 };
        const char *method = methods[n / 4 % 3], *path = bits & 8 ? "/a/b" : "/c";
        const char *address = bits & 16 ? "10.0.0.1" : "8.8.8.8";
        if (passes(new, &query, method, path, address) &&
            !passes(old, &query, method, path, address)) {
            error_set(&err, "widens", "%s %s:%u%s at %s by %s, approved: %d", method, host.name,
                      query.port, path, address, program.items[0], query.approved);
            return true;
        }
    }
    return false;
}

static bool files_widen(const struct policy *old, const struct policy *new, size_t first)
{
    for (size_t i = first; i < ARRAY_LEN(paths); i++) {
        scoped_free char *path = path_join(top, paths[i]);
        enum file_access access = file_policy_access(&new->files, path);
        if (access > file_policy_access(&old->files, path) && (!first || access == FILE_WRITABLE))
            return true;
    }
    return false;
}

static bool actions_widen(const struct policy *old, const struct policy *new, bool only_locked)
{
    for (size_t i = 0; i < 6; i++) {
        struct action_verdict was =
            i < 3 ? policy_decide_tool(old, tools[i]) : command_in(old, commands[i - 3]);
        struct action_verdict is =
            i < 3 ? policy_decide_tool(new, tools[i]) : command_in(new, commands[i - 3]);
        if (is.effect < was.effect && (was.locked || !only_locked))
            return true;
    }
    return false;
}

static bool locked_host_widens(const struct policy *old, const struct policy *new)
{
    for (size_t n = 0; n < 8; n++) {
        struct network_verdict was =
            verdict_in(old, hosts[n % 4], n < 4 ? 22 : 443, "/x/gh", false);
        struct network_verdict is = verdict_in(new, hosts[n % 4], n < 4 ? 22 : 443, "/x/gh", false);
        if (was.locked && effect_of(is) < effect_of(was))
            return true;
    }
    return false;
}

static bool time_widens(const struct policy *old, const struct policy *new)
{
    return old->wall_time_ms && (!new->wall_time_ms || new->wall_time_ms > old->wall_time_ms);
}

static bool locks(const struct compiled *compiled, const char *section)
{
    return json_object_get(json_object_get(compiled->document, "locked"), section);
}

static void check_stack(const struct stack *stack, const struct compiled *alone)
{
    const struct policy *old = alone->policy, *new = out.policy;
    bool only_narrows = stack->found && json_object_size(stack->agent) == 0;
    bool same_profile = json_equal(json_object_get(alone->document, "profile"),
                                   json_object_get(out.document, "profile"));
    bool read_only = strcmp(json_get_string(alone->document, "profile"), "read-only") == 0;
    if (actions_widen(old, new, !only_narrows) || locked_host_widens(old, new) ||
        ((only_narrows || locks(alone, "network_policies")) && network_widens(old, new)) ||
        ((only_narrows || locks(alone, "limits")) && time_widens(old, new)) ||
        ((only_narrows || (locks(alone, "filesystem_policy") && same_profile)) &&
         files_widen(old, new, 0)) ||
        (locks(alone, "profile") && read_only && files_widen(old, new, 3)))
        fail_msg("loosened (%s):\n%s\n%s", err.message, alone->bytes.data, out.bytes.data);
}

static void no_layer_loosens_what_is_locked(void **state)
{
    size_t refused = 0, beneath = 0, widened = 0;
    seed = 2;
    for (int round = 0; round < ROUNDS; round++) {
        scoped(stack_free) struct stack stack = any_stack();
        if (!compile_stack(&stack, true))
            continue;
        scoped(compiled_free) struct compiled alone = out;
        out = (struct compiled){ 0 };
        if (!compile_stack(&stack, false)) {
            refused += strcmp(err.code, "rule_locked") == 0;
            continue;
        }
        check_stack(&stack, &alone);
        beneath += strstr(out.bytes.data, "bounded") != NULL;
        widened += !locks(&alone, "network_policies") && widened < 20 &&
                   network_widens(alone.policy, out.policy);
    }
    /* The controls: layers did try, and where nothing was locked they succeeded. */
    assert_true(refused > 20 && beneath > 20 && widened == 20);
}

static void whatever_widens_is_told(void **state)
{
    size_t widened = 0;
    seed = 3;
    for (int round = 0; round < ROUNDS; round++) {
        scoped(stack_free) struct stack stack = any_stack();
        json_object_del(stack.workspace, "locked");
        if (!compile_stack(&stack, false))
            continue;
        scoped(compiled_free) struct compiled old = out;
        out = (struct compiled){ 0 };
        json_object_del(roll(2) ? stack.project : stack.workspace,
                        PICK("rules", "network_policies", "network_policies", "filesystem_policy",
                             "profile", "limits"));
        if (!compile_stack(&stack, false))
            continue;
        for (int way = 0; way < 2; way++) {
            const struct compiled *a = way ? &out : &old, *b = way ? &old : &out;
            scoped_json json_t *told =
                changes_between(a->document, a->policy, b->document, b->policy);
            if (json_array_size(json_object_get(told, "widens")) > 0)
                widened++;
            else if (network_widens(a->policy, b->policy) || files_widen(a->policy, b->policy, 0) ||
                     actions_widen(a->policy, b->policy, false) ||
                     time_widens(a->policy, b->policy))
                fail_msg("untold (%s):\n%s\n%s", err.message, a->bytes.data, b->bytes.data);
        }
    }
    assert_true(widened > 100);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        IN_A_PROJECT(reordering_changes_no_digest),
        IN_A_PROJECT(no_layer_loosens_what_is_locked),
        IN_A_PROJECT(whatever_widens_is_told),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
