/* Revisions, and approvals saved to a project. */
#include "layers_rig.h"

#include <sys/stat.h>

#include "base/clock.h"

#define HOST_GRANT "{'kind': 'network', 'subject': {'host': 'a.x.test', 'port': 443}}"
#define SAVED "{approved: {host: \"a.x.test\", ports: [443]}}"
#define ASK "rules: [{ask: {host: '*.x.test'}}, {ask: {command: 'git *'}}, {ask: {tool: '*'}}]"

/* If it succeeds, `out` is the revision. */
static bool revise(json_t *change)
{
    struct compiled next;
    bool made =
        compile_revision(out.inputs, buf_view(&out.bytes), change, &dirs, NULL, &next, &err);
    json_decref(change);
    if (made) {
        compiled_free(&out);
        out = next;
    }
    return made;
}

static bool grant(const char *text)
{
    return revise(json_pack("{s:o}", "grant", json_of(text)));
}

static bool set(const char *text, bool relaunch)
{
    return revise(json_pack("{s:o, s:b}", "policies", policies_of(text), "relaunch", relaunch));
}

static void assert_told(const char *way, const char *wanted)
{
    scoped_json json_t *lines = json_of(wanted);
    scoped_buf struct buf told = { 0 };
    json_write(&told, out.changes);
    if (!json_equal(json_object_get(out.changes, way), lines))
        fail_msg("%s", told.data);
}

static void a_grant_answers_for_its_subject_alone(void **state)
{
    layers(NULL, ASK, NULL);
    assert_true(grant(HOST_GRANT));
    assert_told("widens", "['approves the host a.x.test:443']");
    assert_true(grant("{'kind': 'tool', 'subject': {'tool': 'Edit'}}"));
    assert_true(grant("{'kind': 'command', 'subject': {'program': '/x/git', 'workdir': '/w',"
                      " 'argv': ['git', 'a b', '*']}}"));
    assert_false(grant("{'kind': 'network', 'subject': {'host': '*.x.test'}}"));
    for (int again = 0; again < 2; again++) {
        assert_int_equal(on_host("a.x.test", 443), ACTION_ALLOW);
        assert_int_equal(on_host("a.x.test", 80), ACTION_ASK);
        assert_int_equal(on_host("b.x.test", 443), ACTION_ASK);
        assert_int_equal(policy_decide_tool(out.policy, "Edit").effect, ACTION_ALLOW);
        assert_int_equal(policy_decide_tool(out.policy, "Edits").effect, ACTION_ASK);
        struct action_verdict verdict = command_in(out.policy, "git 'a b' '*'");
        assert_string_equal(policy_rule_layer(out.policy, verdict.rule), "approval");
        assert_int_equal(command_in(out.policy, "git a b '*'").effect, ACTION_ASK);
        assert_int_equal(command_in(out.policy, "git 'a b' c").effect, ACTION_ASK);
        assert_true(set(ASK, false));
        assert_told("widens", "[]");
    }
    assert_true(set("rules: [{deny: {host: a.x.test}}]", false));
    assert_int_equal(on_host("a.x.test", 443), ACTION_DENY);
    assert_false(grant(HOST_GRANT));
    assert_string_equal(err.code, "rule_denied");
}

static void a_grant_stays_beneath_the_ceiling(void **state)
{
    layers(NULL, NULL, NULL);
    assert_true(grant("{'kind': 'network', 'subject': {'host': 'y.test'}}"));
    assert_int_equal(on_host("y.test", 80), ACTION_ALLOW);

    put("config/policy.yaml", "rules: [{ask: {host: a.x.test}}]\nlocked: [network_policies]");
    assert_int_equal(on_host("y.test", 80), ACTION_ALLOW);
    assert_true(set("", false));
    assert_int_equal(on_host("y.test", 80), ACTION_DENY);
    assert_false(grant("{'kind': 'network', 'subject': {'host': 'z.test'}}"));
    assert_string_equal(err.code, "rule_locked");
    assert_true(grant(HOST_GRANT));
    assert_int_equal(on_host("a.x.test", 443), ACTION_ALLOW);
}

static void what_is_fixed_needs_a_relaunch(void **state)
{
    static const char *const texts[] = {
        "profile: read-only",
        "filesystem_policy: {deny: [./secret]}",
        "filesystem_policy: {read_only: [/srv]}",
        "process: {run_as_user: 7}",
        "limits: {wall_time: 1h}",
        "rules: [{deny: {command: 'git *'}}]",
    };
    for (size_t i = 0; i < ARRAY_LEN(texts); i++) {
        layers(NULL, texts[i], NULL);
        scoped_free char *launched = xstrdup(out.bytes.data);
        layers(NULL, "", NULL);
        assert_false(set(texts[i], false));
        assert_string_equal(err.code, "relaunch_required");
        assert_true(set(texts[i], true) && json_get_bool(out.changes, "relaunch"));
        assert_string_equal(out.bytes.data, launched);
    }
}

static void a_changed_disk_needs_none(void **state)
{
    layers(NULL, "filesystem_policy: {deny: [./a, ./b]}", NULL);
    scoped_json json_t *files = json_incref(json_object_get(out.document, "filesystem_policy"));
    scoped_free char *link = path_join(top, "p/a");
    assert_int_equal(symlink("elsewhere", link), 0);
    put("p/.git/HEAD", "ref: refs/heads/main\n");

    const char *next =
        "filesystem_policy: {deny: [./b/, ./a]}\nrules: [{allow: {host: 'a.test:1'}}]";
    assert_true(set(next, true));
    assert_false(json_get_bool(out.changes, "relaunch"));
    assert_true(json_equal(files, json_object_get(out.document, "filesystem_policy")));
    assert_told("widens", "['allows connections to a.test:1']");
    layers(NULL, next, NULL);
    assert_false(json_equal(files, json_object_get(out.document, "filesystem_policy")));
}

static void changes_are_told_in_words(void **state)
{
    layers(NULL,
           "network_policies: {old: {endpoints: [{host: a.test, port: 1, access: read-only},\n"
           "                                     {host: b.test, port: 1}]}}\n"
           "rules: [{deny: {tool: Bash}}]",
           NULL);
    assert_true(set("network_policies: {new: {endpoints: [{host: a.test, port: 1},\n"
                    "                                     {host: b.test, port: 1}]}}\n"
                    "rules: [{deny: {host: c.test}}]",
                    false));
    assert_told("widens", "['allows connections to a.test:1', 'no longer denies the tool Bash',"
                          " 'no longer holds requests to a.test:1 to rules']");
    assert_told("narrows",
                "['denies the host c.test', 'no longer allows read-only requests to a.test:1']");
}

static void inputs_hold_no_secret(void **state)
{
    assert_true(
        try_layers(NULL, NULL, NULL,
                   "{'env': ['KEY=hunter2'], 'passed_env': ['B=hunter2'],"
                   " 'command': ['true', 'hunter2'], 'host_env': {'GOROOT': '/kept',"
                   " 'https_proxy': 'me:hunter2@p', 'PIP_INDEX_URL': 'http://me:hunter2@p'}}"));
    scoped_buf struct buf text = { 0 };
    json_write(&text, out.inputs);
    assert_true(strstr(text.data, "/kept") && !strstr(text.data, "hunter2"));
}

static void a_grant_is_quick(void **state)
{
    layers(NULL, ASK, NULL);
    int64_t start = clock_ms(CLOCK_THREAD_CPUTIME_ID);
    for (int i = 0; i < 200; i++)
        assert_true(grant(HOST_GRANT));
    int micros = (int)(clock_ms(CLOCK_THREAD_CPUTIME_ID) - start) * 5;
    print_message("a grant: %d us\n", micros);
    assert_true(micros < 5000);
}

/* Saving */

static char *project_text(void)
{
    struct buf text = { 0 };
    scoped_free char *path = path_join(top, "p/cordon.yaml");
    return file_read(AT_FDCWD, path, 1 << 20, &text) ? buf_take(&text) : NULL;
}

static void put_trusted(const char *text)
{
    scoped_free char *path = path_join(top, "p/cordon.yaml");
    put("p/cordon.yaml", text);
    assert_true(trust_store(&dirs, path, view(text), &err));
}

static bool save(const char *text)
{
    scoped_json json_t *given = json_of(text);
    return project_save_grant(&dirs, out.inputs, given, &err);
}

static void saving_changes_no_other_byte(void **state)
{
    static const struct {
        const char *before, *added, *after;
    } cases[] = {
        { "", "rules:\n  - " SAVED "\n", "" },
        { "# only this", "\nrules:\n  - " SAVED "\n", "" },
        { "\xef\xbb\xbfversion: 1 # one\r\n", "rules:\r\n  - " SAVED "\r\n", "" },
        { "  version: 1\n", "  rules:\n    - " SAVED "\n", "" },
        { "rules: # é\n", "- " SAVED "\n", "# about A\n- deny: {tool: A}\nversion: 1\n" },
        { "rules:\n", "    - " SAVED "\n", "    - deny:\n        tool: A\n" },
        { "rules:\n", "  - " SAVED "\n", "version: 1\n" },
        { "\xef\xbb\xbfrules: [", SAVED, "]" },
        { "{preset: {name: é}, rules: [", SAVED ", ", "{deny: {tool: A}}]}" },
        { "{", "rules: [" SAVED "], ", "\"version\": 1}\n" },
    };
    for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
        scoped_free char *old = xasprintf("%s%s", cases[i].before, cases[i].after);
        scoped_free char *wanted =
            xasprintf("%s%s%s", cases[i].before, cases[i].added, cases[i].after);
        put_trusted(old);
        layers(ASK, NULL, NULL);
        for (int times = 0; times < 2; times++)
            if (!save(HOST_GRANT))
                fail_msg("%s: %s", old, err.message);
        scoped_free char *new = project_text();
        assert_string_equal(new, wanted);
        layers(ASK, NULL, NULL);
        assert_int_equal(on_host("a.x.test", 443), ACTION_ALLOW);
        assert_int_equal(on_host("a.x.test", 80), ACTION_ASK);
    }
}

static void a_saved_command_stays_text(void **state)
{
    layers(ASK, NULL, NULL);
    assert_true(save("{'kind': 'command', 'subject': {'program': '/x/git', 'workdir': '/w', 'argv':"
                     " ['git', '\\\"]}}\\nprofile: x\\u2028\\ud83d\\ude00', '', 'null', '*']}}"));
    assert_false(save("{'kind': 'command', 'subject': {'program': '/x/git', 'argv': [[255]]}}"));
    layers(ASK, NULL, NULL);
    assert_int_equal(
        command_in(out.policy, "git '\"]}}\nprofile: x\u2028\U0001f600' '' null '*'").effect,
        ACTION_ALLOW);
    assert_int_equal(
        command_in(out.policy, "git '\"]}}\nprofile: x\u2028\U0001f600' '' null a").effect,
        ACTION_ASK);
}

static void assert_not_saved(const char *code)
{
    scoped_free char *before = project_text();
    assert_false(save(HOST_GRANT));
    assert_string_equal(err.code, code);
    scoped_free char *after = project_text();
    assert_string_equal(before ?: "absent", after ?: "absent");
}

static void what_would_not_count_is_not_saved(void **state)
{
    layers("rules: [{ask: {host: a.x.test}, locked: true}]", NULL, NULL);
    assert_not_saved("rule_locked");
    layers("locked: [network_policies]", NULL, NULL);
    assert_not_saved("rule_locked");
    layers("rules: [{deny: {host: a.x.test}}]", NULL, NULL);
    assert_not_saved("rule_denied");
    layers(NULL, ASK, NULL);
    assert_not_saved("save_refused");

    layers(ASK, NULL, NULL);
    put("p/cordon.yaml", "version: 1\n");
    assert_not_saved("policy_untrusted");
    put_trusted("version: 1\n...\n");
    assert_not_saved("save_refused");
    put_trusted("version: 1\n");
    scoped_free char *path = path_join(top, "p/cordon.yaml");
    scoped_free char *target = path_join(top, "home/target");
    assert_true(rename(path, target) == 0 && symlink(target, path) == 0);
    assert_not_saved("save_refused");

    struct stat st;
    assert_true(rename(target, path) == 0 && chmod(path, 0640) == 0 && save(HOST_GRANT));
    assert_true(lstat(path, &st) == 0 && st.st_mode == (S_IFREG | 0640));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        IN_A_PROJECT(a_grant_answers_for_its_subject_alone),
        IN_A_PROJECT(a_grant_stays_beneath_the_ceiling),
        IN_A_PROJECT(what_is_fixed_needs_a_relaunch),
        IN_A_PROJECT(a_changed_disk_needs_none),
        IN_A_PROJECT(changes_are_told_in_words),
        IN_A_PROJECT(inputs_hold_no_secret),
        IN_A_PROJECT(a_grant_is_quick),
        IN_A_PROJECT(saving_changes_no_other_byte),
        IN_A_PROJECT(a_saved_command_stays_text),
        IN_A_PROJECT(what_would_not_count_is_not_saved),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
