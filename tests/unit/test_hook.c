#include "parser_samples.h"

#include "hook/dialect.h"
#include "proxy/approval/targets.h"

/* JSON with ' for ". */
static json_t *parsed(const char *text)
{
    struct error err;
    scoped_free char *copy = xstrdup(text);
    for (char *quote; (quote = strchr(copy, '\''));)
        *quote = '"';
    json_t *value = json_parse((struct cursor){ copy, strlen(copy) }, &err);
    assert_non_null(value);
    return value;
}

static void translates_each_dialect(void **state)
{
    static const struct {
        const char *dialect, *tool, *input, *more;
    } cases[] = {
        { "claude", "Bash", "{'command':'ls','description':'x'}", "{'command':'ls'}" },
        { "claude", "Bash", "{'command':7}", "{'input':{'command':7}}" },
        { "claude", "WebFetch", "{'url':'HTTP://a.test/'}",
          "{'input':{'url':'HTTP://a.test/'},'url':'https://a.test/'}" },
        { "claude", "mcp__db__query", "{'command':'ls'}", "{'input':{'command':'ls'}}" },
        { "opencode", "bash", "{'command':'ls','workdir':'../q'}",
          "{'command':'ls','workdir':'/q'}" },
        { "pi", "write", "{'path':'a'}", "{'input':{'path':'a'},'writes':['/p/a']}" },
        { "pi", "write", "{'path':'~/a'}", "{'input':{'path':'~/a'}}" },
        { "codex", "apply_patch",
          "{'command':'*** Update File: a b \\r\\n*** Move to: /c\\n+*** Add File: d'}",
          "{'patch':'*** Update File: a b \\r\\n*** Move to: /c\\n+*** Add File: d',"
          "'writes':['/p/a b','/c']}" },
    };
    for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
        struct error err;
        scoped_json json_t *event =
            json_pack("{s:s, s:s, s:s, s:o}", "hook_event_name", "PreToolUse", "cwd", "/p",
                      "tool_name", cases[i].tool, "tool_input", parsed(cases[i].input));
        scoped_json json_t *wanted =
            json_pack("{s:s, s:s}", "tool", cases[i].tool, "workdir", "/p");
        json_object_update_new(wanted, parsed(cases[i].more));
        scoped_json json_t *request = dialect_request(dialect_find(cases[i].dialect), event, &err);
        scoped_free char *got = json_dumps(request, JSON_SORT_KEYS);
        scoped_free char *expected = json_dumps(wanted, JSON_SORT_KEYS);
        assert_string_equal(got, expected);
    }
}

static void finds_where_a_url_leads(void **state)
{
    static const char *const cases[][2] = {
        { "https://A.test./x", "a.test 443" },
        { "http://a.test:/?b.test", "a.test 80" },
        { "http://b.test:1@a.test:81#@c.test", "a.test 81" },
        { "http://a.test\\@b.test/", "a.test 80" },
        { "https://[2001:db8::1]:8443", "2001:db8::1 8443" },
        { "http://localhost:3000/", "" },
        { "http://127.1/", "" },
        { "http://[::1]/", "" },
        { "http://cordon.internal/", "" },
        { "http://a.test:65536/", "" },
        { "file:///etc/passwd", "" },
        { "http://", "" },
    };
    for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
        struct destination to;
        scoped_free char *found = target_of_url(cases[i][0], &to)
                                      ? xasprintf("%s %u", to.host.name, to.port)
                                      : xstrdup("");
        assert_string_equal(found, cases[i][1]);
    }
}

static void holds_for_seeded_events(void **state)
{
    static const char *const tools[] = { "Bash", "bash", "WebFetch", "webfetch", "apply_patch" };
    static const char *const pieces[] = {
        "http://",           "a.test", ":",        "81", "@", "[", "]", "::2", "/", "..", "\\\\",
        "\\n*** Add File: ", "\\r",    "\xc3\xa9", " ",
    };
    for (int round = 0; round < 2000; round++) {
        scoped_buf struct buf text = { 0 }, event = { 0 };
        buf_add_text(&text, pick(2) ? "https://" : "");
        for (size_t count = pick(8); count > 0; count--)
            buf_add_text(&text, PICK(pieces));
        buf_printf(&event,
                   "{\"hook_event_name\":\"%s\",\"cwd\":\"/p\",\"tool_name\":\"%s\","
                   "\"tool_input\":{\"command\":\"%s\",\"url\":\"%s\",\"workdir\":\"%s\"}}",
                   pick(2) ? "PreToolUse" : "PermissionRequest", PICK(tools), text.data, text.data,
                   text.data);
        check_variants(&event);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(translates_each_dialect),
        cmocka_unit_test(finds_where_a_url_leads),
        cmocka_unit_test(holds_for_seeded_events),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
