#include "expect.h"
#include "inbound_rig.h"
#include "parser_samples.h"

#include "protocol/mcp_arguments.h"

struct sample {
    const char *arguments; /* with ' for " */
    enum match expected;
};

static bool is_allowed(const char *format, const char *where, const char *arguments)
{
    scoped_free char *keys = xasprintf(format, where);
    scoped_rig struct rig rig = rig_new(keys);
    struct operation call = { OPERATION_CALL, CURSOR_OF("tools/call"), CURSOR_OF("t"),
                              .arguments = rig_view(arguments) };
    return admission_decide(rig.admission, &call, arguments_apply).allowed;
}

static char *quoted(const char *text)
{
    char *json = xstrdup(text);
    for (char *quote = json; (quote = strchr(quote, '\''));)
        *quote = '"';
    return json;
}

#define ALLOWING "allow: [{operation: tools/call, where: %s}]"
#define DENYING "allow: ['*'], deny: [{operation: tools/call, where: %s}]"

/* What is unclear is refused by both. */
static void check(const char *where, const struct sample *samples)
{
    for (; samples->arguments; samples++) {
        scoped_free char *json = quoted(samples->arguments);
        if (is_allowed(ALLOWING, where, json) != (samples->expected == MATCH_YES) ||
            is_allowed(DENYING, where, json) != (samples->expected == MATCH_NO))
            fail_msg("%s on %s", where, json);
    }
}

#define CHECK(where, ...) check(where, (const struct sample[]){ __VA_ARGS__, { 0 } })
#define YES(text)                                                                                  \
    {                                                                                              \
        text, MATCH_YES                                                                            \
    }
#define NO(text)                                                                                   \
    {                                                                                              \
        text, MATCH_NO                                                                             \
    }
#define UNCLEAR(text)                                                                              \
    {                                                                                              \
        text, MATCH_UNCLEAR                                                                        \
    }
#define PATH(text) "{'path':'" text "'}"

static void paths(void **state)
{
    CHECK("{path: {under: /data}}", YES(PATH("/data")), YES(PATH("/data/")),
          YES(PATH("/./data//a/..b/100%")), YES(PATH("\\/d\\u0061ta/é")),
          YES("{'p\\u0061th':'/data','x':1,'x':2}"), NO(PATH("/etc/passwd")), NO(PATH("/database")),
          NO(PATH("/data-x/a")), NO(PATH("/")), NO(PATH("/x/data")), NO(PATH("/résumé")),
          UNCLEAR(PATH("/data/../etc")), UNCLEAR(PATH("/x/../data")), UNCLEAR(PATH("/data/..")),
          UNCLEAR(PATH("/data/.. ")), UNCLEAR(PATH("/data/..\\u00a0")),
          UNCLEAR(PATH("/data/\\u002e./etc")), UNCLEAR(PATH("/data/%2e%2E/etc")),
          UNCLEAR(PATH("/data/..\\\\etc")), UNCLEAR(PATH("/data\\u0000/x")),
          UNCLEAR(PATH("/%64ata")), UNCLEAR(PATH("/DATA/x")), UNCLEAR(PATH("/data ")),
          UNCLEAR(PATH("data/x")), UNCLEAR(PATH("~/x")), UNCLEAR(PATH("")), UNCLEAR(PATH("//data")),
          UNCLEAR(PATH("file:///data")));
}

static void keys_and_types(void **state)
{
    CHECK("{path: {under: /data}}", UNCLEAR(""), UNCLEAR("null"), UNCLEAR("['/data']"),
          UNCLEAR("{}"), UNCLEAR("{'path':['/data']}"), UNCLEAR("{'path':null}"),
          UNCLEAR("{'path':1}"), UNCLEAR("{'path':{'path':'/data'}}"), UNCLEAR("{'Path':'/data'}"),
          UNCLEAR("{'path':'/data','path':'/etc'}"),
          UNCLEAR("{'path':'/etc','p\\u0061th':'/data'}"),
          UNCLEAR("{'path':'/data','PATH':'/etc'}"),
          UNCLEAR("{'path':'/etc','path\\u0000':'/data'}"));
    CHECK("{a.taskKey: {is: x}}", YES("{'a':{'taskKey':'x'}}"), NO("{'a':{'taskKey':'y'}}"),
          UNCLEAR("{'a.taskKey':'x'}"), UNCLEAR("{'a':{'taskKey':'x','task_key':'y'}}"),
          UNCLEAR("{'a':{'taskKey':'x','ta\\u017f\\u212aKey':'y'}}"));
}

static void lists(void **state)
{
    CHECK("{'paths[]': {under: [/data, /srv]}}", YES("{'paths':['/data/a','/srv']}"),
          NO("{'paths':['/etc','/x']}"), UNCLEAR("{'paths':['/data','/etc']}"),
          UNCLEAR("{'paths':['/etc','/data']}"), UNCLEAR("{'paths':[]}"),
          UNCLEAR("{'paths':'/data'}"), UNCLEAR("{'paths':[['/data']]}"));
    CHECK("{'edits[].path': {under: /data}}", YES("{'edits':[{'path':'/data'}]}"),
          UNCLEAR("{'edits':[{'path':'/data'},{}]}"));
}

static void values(void **state)
{
    CHECK("{v: {is: [main, '1']}}", YES("{'v':'main'}"), YES("{'v':'1'}"), NO("{'v':'dev'}"),
          UNCLEAR("{'v':1}"), UNCLEAR("{'v':' Main'}"), UNCLEAR("{'v':'main\\u0000x'}"));
    CHECK("{v: {is: true}}", YES("{'v':true}"), NO("{'v':false}"), UNCLEAR("{'v':'true'}"),
          UNCLEAR("{'v':1}"));
    CHECK("{v: {is: 5}}", YES("{'v':5}"), NO("{'v':-5}"), UNCLEAR("{'v':5.0}"),
          UNCLEAR("{'v':true}"));
    CHECK("{v: {min: 0, max: 10}}", YES("{'v':0}"), YES("{'v':10}"), NO("{'v':11}"), NO("{'v':-1}"),
          UNCLEAR("{'v':'5'}"), UNCLEAR("{'v':1e9}"), UNCLEAR("{'v':18446744073709551621}"));
    CHECK("{v: {matches: 'dev-*'}}", YES("{'v':'dev-1'}"), NO("{'v':'prod'}"),
          UNCLEAR("{'v':' DEV-1'}"), UNCLEAR("{'v':1}"));
    CHECK("{a: {is: 1}, b: {is: 2}}", YES("{'a':1,'b':2}"), NO("{'a':1,'b':3}"),
          UNCLEAR("{'a':1}"));
}

static void an_optional_argument_may_be_absent(void **state)
{
    static const char where[] = "{path: {under: /data, optional: true}}";
    assert_true(is_allowed(ALLOWING, where, "{}") && is_allowed(DENYING, where, "{}"));
    CHECK(where, YES(PATH("/data")), NO(PATH("/etc")), UNCLEAR("{'PATH':'/etc'}"), UNCLEAR(""));
}

static void agrees_with_jansson_and_path_clean(void **state)
{
    static const char *const keys[] = {
        "path", "path", "paths", "paths", "Path", "p\\u0061th", "x"
    };
    static const char *const parts[] = { "/data", "/data", "/",       "/..", "/.",     "/etc",
                                         ".",     "x",     "\\u0000", "\\/", "\\u002e" };
    for (size_t round = 0; round < 5000; round++) {
        scoped_buf struct buf text = { 0 };
        for (size_t members = 1 + pick(2); members > 0; members--) {
            bool list = pick(2);
            buf_printf(&text, "%s\"%s\":%s\"", text.len ? "," : "{", PICK(keys), list ? "[" : "");
            for (size_t count = 1 + pick(4); count > 0; count--)
                buf_printf(&text, "%s%s", PICK(parts), list && !pick(5) ? "\",\"/data" : "");
            buf_add_text(&text, list ? "\"]" : "\"");
        }
        buf_add_text(&text, "}");
        check_variants(&text);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(paths),
        cmocka_unit_test(keys_and_types),
        cmocka_unit_test(lists),
        cmocka_unit_test(values),
        cmocka_unit_test(an_optional_argument_may_be_absent),
        cmocka_unit_test(agrees_with_jansson_and_path_clean),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
