#include "expect.h"

#include <string.h>

#include "base/alloc.h"
#include "policy/canonical.h"
#include "policy/duration.h"
#include "policy/layer.h"

#define ENDPOINT "network_policies:\n  api:\n    endpoints:\n      - "

static struct error err;

static bool read_text(struct layer *layer, const char *text)
{
    return layer_read(layer, "p.yaml", (struct cursor){ text, strlen(text) }, &err);
}

static char *effective(const char *first, const char *second)
{
    scoped(layer_free) struct layer one = { 0 }, two = { 0 }, merged = { 0 };
    if (!read_text(&one, first) || !read_text(&two, second))
        fail_msg("%u:%u: %s", err.line, err.column, err.message);
    layer_merge(&merged, &one);
    layer_merge(&merged, &two);
    scoped_json json_t *document =
        layer_document(&merged, &(struct file_policy){ .workdir = "/p", .home = "/h" });
    struct buf out = { 0 };
    canonical_write(&out, document);
    return buf_take(&out);
}

static void mistakes_are_located(void **state)
{
    static const struct {
        const char *text;
        unsigned line, column;
        const char *word;
    } cases[] = {
        { "version: 1\nfilesystem_polcy: {}", 2, 1, "mean `filesystem_policy`" },
        { "Profile: read-only", 1, 1, "mean `profile`" },
        { "network: {}", 1, 1, "mean `network_policies`" },
        { "profile: read_onyl", 1, 10, "mean `read-only`" },
        { "version: 1\n\"version\": 1", 2, 1, "line 1" },
        { "version: 2", 1, 10, "version: 1" },
        { "- a", 1, 1, "a map" },
        { "limits:\n\twall_time: 1h", 2, 1, "tabs" },
        { "limits: {wall_time: 0}", 1, 21, "30m" },
        { "process: {run_as_user: root}", 1, 24, "sandbox" },
        { "filesystem_policy: {deny: ./a}", 1, 27, "a list" },
        { "filesystem_policy: {deny: [.env]}", 1, 28, "./" },
        { "filesystem_policy: {deny: [./*.pem]}", 1, 28, "wildcards" },
        { "filesystem_policy: {deny: ['./a ']}", 1, 28, "stray" },
        { "filesystem_policy: {deny: [/a/../b]}", 1, 28, ".." },
        { "filesystem_policy: {deny: [\"/a\\0\"]}", 1, 28, "NUL" },
        { "filesystem_policy: {include_workdir: 'false'}", 1, 38, "quotes" },
        { "version: 1\n---\nprofile: read-only", 3, 1, "second" },
        { "a: &a [*a]", 1, 8, "alias" },
        { "version: !!int 1", 1, 10, "tags" },
        { "# ok\n# caf\xe9 noir", 2, 7, "UTF-8" },
        { "network_policies: {a: {binaries: }}", 1, 34, "[]" },
        { ENDPOINT "{host: a.test}", 4, 9, "no port" },
        { ENDPOINT "{port: 1}", 4, 9, "no host" },
        { ENDPOINT "{host: a.test, port: 0443}", 4, 30, "65535" },
        { ENDPOINT "{host: a.test, port: 1, ports: [2]}", 4, 40, "both" },
        { ENDPOINT "{host: 'https://a.test', port: 1}", 4, 16, "scheme" },
        { ENDPOINT "{host: 0x7f.1, port: 1}", 4, 16, "host.cordon.internal" },
        { ENDPOINT "{allowed_ips: [169.254.0.0/16], port: 1}", 4, 24, "link-local" },
    };
    for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
        scoped(layer_free) struct layer layer = { 0 };
        assert_false(read_text(&layer, cases[i].text));
        if (strcmp(err.code, "policy_invalid") != 0 || err.line != cases[i].line ||
            err.column != cases[i].column || !err.hint[0] ||
            !(strstr(err.message, cases[i].word) || strstr(err.hint, cases[i].word)))
            fail_msg("%s\n%u:%u: %s (%s)", cases[i].text, err.line, err.column, err.message,
                     err.hint);
        assert_string_equal(err.file, "p.yaml");
    }
}

static void what_is_not_enforced_is_refused(void **state)
{
    static const char *const texts[] = {
        ENDPOINT "{host: a.test, port: 1, protocol: sql}",
        "network_middlewares: {gate: {config: {own: 1}, middleware: outside}}",
    };
    for (size_t i = 0; i < ARRAY_LEN(texts); i++) {
        scoped(layer_free) struct layer layer = { 0 };
        assert_false(read_text(&layer, texts[i]));
        assert_string_equal(err.code, "policy_unsupported");
    }
}

static void size_and_depth_are_bounded(void **state)
{
    scoped_buf struct buf deep = { 0 }, chained = { 0 }, bomb = { 0 };
    buf_add_text(&chained, "- &a0 [x]\n");
    buf_add_text(&bomb, "- &a0 [x]\n");
    for (int i = 1; i < 100; i++) {
        buf_add_text(&deep, "[");
        buf_printf(&chained, "- &a%d [*a%d]\n", i, i - 1);
        buf_printf(&bomb, "- &a%d [*a%d, *a%d, *a%d]\n", i, i - 1, i - 1, i - 1);
    }
    const char *cases[][2] = { { deep.data, "deep" },
                               { chained.data, "deep" },
                               { bomb.data, "aliases" } };
    for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
        scoped(layer_free) struct layer layer = { 0 };
        assert_false(read_text(&layer, cases[i][0]));
        assert_non_null(strstr(err.message, cases[i][1]));
    }
}

static void spelling_changes_no_byte(void **state)
{
    scoped_free char *plain =
        effective("limits: {wall_time: 90m}\n" ENDPOINT
                  "{host: a.test, ports: [80, 443], allowed_ips: [10.0.0.0/8]}",
                  "");
    scoped_free char *other =
        effective("\xef\xbb\xbf---\r\nversion: 1\r\nprofile: Workspace-Write\r\nprocess: "
                  "{run_as_user: sandbox}\r\n"
                  "network_policies: {none: {}, api: {name: x, endpoints: [\r\n"
                  " {port: 443, host: A.Test., protocol: tcp, tls: terminate, allowed_ips: &ips "
                  "[10.1.2.3/8]},\r\n"
                  " {host: a.test, ports: [80, 80], access: full, allowed_ips: *ips}]}}\r\n---\r\n",
                  "limits: {wall_time: 1.5h}");
    assert_string_equal(plain, other);
    assert_non_null(
        strstr(plain, "{\"allowed_ips\":[\"10.0.0.0/8\"],\"host\":\"a.test\",\"ports\":[80,443]}"));
}

static void order_changes_no_byte(void **state)
{
    unsigned seed = 1;
    for (int round = 0; round < 200; round++) {
        scoped_strv struct strv rules = { 0 };
        for (int i = 0; i < 6; i++)
            strv_add_owned(&rules, xasprintf("{host: h%d.test, port: %d%s},", rand_r(&seed) % 3,
                                             1 + rand_r(&seed) % 3,
                                             rand_r(&seed) % 2 ? ", tls: skip" : ""));
        scoped_buf struct buf forward = { 0 }, shuffled = { 0 };
        size_t start = (size_t)rand_r(&seed);
        for (size_t i = 0; i < rules.len; i++) {
            buf_add_text(&forward, rules.items[i]);
            buf_add_text(&shuffled, rules.items[(start + i * 5) % rules.len]);
        }
        scoped_free char *one = xasprintf("network_policies: {a: {endpoints: [%s]}}", forward.data);
        scoped_free char *two =
            xasprintf("network_policies: {a: {endpoints: [%s]}}", shuffled.data);
        scoped_free char *left = effective(one, ""), *right = effective(two, one);
        assert_string_equal(left, right);
    }
}

static void rules_of_one_id_keep_their_binaries(void **state)
{
    scoped_free char *merged = effective(ENDPOINT "{host: a.test, port: 1}", ENDPOINT
                                         "{host: b.test, port: 1}\n    binaries: [{path: /b}]");
    assert_non_null(strstr(merged, "\"api\":{\"endpoints\":[{\"host\":\"a.test\",\"ports\":[1]}]},"
                                   "\"api#2\":{\"binaries\":[{\"path\":\"/b\"}]"));
}

static void canonical_json_follows_rfc_8785(void **state)
{
    scoped_json json_t *value = json_pack("{s:i, s:s, s:[b,n], s:i}", "\ufb33", 1, "\U0001f600",
                                          "\x1f\n\"\\/\x7f\u00e9", "a", true, "\r", -2);
    scoped_buf struct buf out = { 0 };
    canonical_write(&out, value);
    assert_string_equal(out.data, "{\"\\r\":-2,\"a\":[true,null],"
                                  "\"\U0001f600\":\"\\u001f\\n\\\"\\\\/\x7f\u00e9\",\"\ufb33\":1}");
}

static void durations_are_read(void **state)
{
    static const struct {
        const char *text;
        uint64_t ms;
    } cases[] = {
        { "90", 90000 },
        { "0.5", 500 },
        { "250ms", 250 },
        { "1h 30M", 5400000 },
        { "365d", DURATION_MAX_MS },
        { "" },
        { "0s" },
        { "366d" },
        { "1m1h" },
        { "1h30" },
        { "-1s" },
        { "1,5h" },
        { "1e3" },
        { "2 weeks" },
        { "99999999999999999999999" },
    };
    for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
        uint64_t ms = 0;
        assert_int_equal(duration_parse(cases[i].text, &ms), cases[i].ms > 0);
        assert_int_equal(ms, cases[i].ms);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(mistakes_are_located),
        cmocka_unit_test(what_is_not_enforced_is_refused),
        cmocka_unit_test(size_and_depth_are_bounded),
        cmocka_unit_test(spelling_changes_no_byte),
        cmocka_unit_test(order_changes_no_byte),
        cmocka_unit_test(rules_of_one_id_keep_their_binaries),
        cmocka_unit_test(canonical_json_follows_rfc_8785),
        cmocka_unit_test(durations_are_read),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
