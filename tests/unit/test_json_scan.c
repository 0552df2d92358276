#include "parser_samples.h"

#include "protocol/json_scan.h"

enum {
    ROOT,
    METHOD,
    PARAMS,
    TASK,
    COUNT
};

static const struct json_pick picks[COUNT] = {
    [METHOD] = JSON_PICK(ROOT, "method"),
    [PARAMS] = JSON_PICK(ROOT, "params"),
    [TASK] = JSON_PICK(PARAMS, "taskId"),
};

static struct json_span spans[COUNT];

static const char *verdict(struct cursor text)
{
    static struct error err;
    return json_scan(text, picks, COUNT, spans, &err) ? "ok" : err.code;
}

static void assert_all(const char *const *texts, size_t count, const char *expected)
{
    for (size_t i = 0; i < count; i++)
        if (strcmp(verdict(text_bytes(texts[i])), expected) != 0)
            assert_string_equal(texts[i], expected);
}

static void picks_members(void **state)
{
    char room[64];
    assert_string_equal(
        verdict(BYTES(" {\"x\":{\"method\":1},\"params\":{\"taskId\":[ 1 , {\"a\":[]} ]},"
                      "\"m\\u0065thod\":\"a\\/\\u00e9\\ud83d\\ude00\"}\r\n")),
        "ok");
    assert_text(json_scan_string(&spans[METHOD], room), "a/é😀");
    struct cursor rest = spans[TASK].text;
    struct json_span element;
    assert_true(json_scan_element(&rest, &element) && element.kind == JSON_KIND_NUMBER);
    assert_true(json_scan_element(&rest, &element));
    assert_text(element.text, "{\"a\":[]}");
    assert_false(json_scan_element(&rest, &element));

    assert_string_equal(verdict(BYTES("{\"params\":[{\"taskId\":1}]}")), "ok");
    assert_true(spans[METHOD].kind == JSON_KIND_ABSENT && spans[TASK].kind == JSON_KIND_ABSENT);
}

static void refuses_what_is_not_json(void **state)
{
    static const char *const texts[] = {
        "",
        " ",
        "\xef\xbb\xbf{}",
        "{}{}",
        "[1,]",
        "{\"a\":1,}",
        "{a:1}",
        "/**/1",
        "NaN",
        "01",
        "1.",
        "-",
        "+1",
        "1e",
        "tru",
        "'a'",
        "\"\\x\"",
        "\"\t\"",
        "\"\\u12\"",
        "\"\\ud800\"",
        "\"\\udc00\\ud800\"",
        "\"\\ud800\\u0041\"",
        "\"\xc0\xaf\"",
        "\"\xed\xa0\x80\"",
        "\"\xf4\x90\x80\x80\"",
        "\"\xe2\x82\"",
        "\f1",
        "[1}",
    };
    assert_all(texts, ARRAY_LEN(texts), "json_malformed");
    assert_string_equal(verdict(BYTES("{\0}\0")), "json_malformed");
}

static void refuses_keys_with_two_readings(void **state)
{
    static const char *const texts[] = {
        "{\"method\":1,\"method\":1}",
        "{\"method\":1,\"m\\u0065thod\":2}",
        "{\"x\":1,\"x\":2}",
        "{\"METHOD\":1}",
        "{\"paramſ\":1}",
        "{\"param\\u017f\":1}",
        "{\"method\\u0000\":1}",
        "{\"params\":{\"tas\\u212aId\":1}}",
        "{\"params\":{\"taskıd\":1}}",
        "{\"params\":{\"a\":1,\"a\":1}}",
    };
    static const char *const harmless[] = {
        "{\"x\":1,\"X\":2,\"methods\":3,\"méthod\":4,\"\":5}",
        "{\"params\":{\"Method\":1,\"arguments\":{\"a\":1,\"a\":2,\"\\n\":3,\"TASKID\":4}}}",
    };
    assert_all(texts, ARRAY_LEN(texts), "json_ambiguous");
    assert_all(harmless, ARRAY_LEN(harmless), "ok");
}

static void holds_its_limits(void **state)
{
    for (size_t over = 0; over < 2; over++) {
        const char *expected = over ? "json_too_large" : "ok";
        scoped_buf struct buf deep = { 0 }, wide = { 0 }, escaped = { 0 };
        repeat(&deep, "[", JSON_SCAN_MAX_DEPTH + over);
        repeat(&deep, "]", JSON_SCAN_MAX_DEPTH + over);
        assert_string_equal(verdict(buf_bytes(&deep)), expected);

        for (size_t i = 0; i < JSON_SCAN_MAX_MEMBERS + over; i++)
            buf_printf(&wide, "%c\"%zu\":0", i ? ',' : '{', i);
        buf_add_text(&wide, "}");
        assert_string_equal(verdict(buf_bytes(&wide)), expected);

        buf_printf(&escaped, "{\"\\/%*s\":0}", (int)(JSON_SCAN_MAX_ESCAPED_KEYS - 4 + over), "");
        assert_string_equal(verdict(buf_bytes(&escaped)), expected);
    }
}

static void add_value(struct buf *out, unsigned depth)
{
    static const char *const keys[] = { "a", "b", "key", "\\u0061", "c", "d", "e", "B", "é" };
    static const char *const scalars[] = { "0", "-1.50", "2E+9", "true", "false", " null\n" };
    static const char *const letters[] = {
        "x",       "sixteen bytes...", "é",   "€", "😀", "\\\"", "\\\\", "\\u0000",
        "\\uFFFF", "\\uD83D\\ude00",   "\x7f"
    };
    size_t kind = pick(depth < 4 ? 5 : 2), count = pick(4);
    if (kind == 0) {
        buf_add_text(out, PICK(scalars));
        return;
    }
    buf_add_text(out, kind == 1 ? "\"" : kind == 2 ? "[" : "{");
    for (size_t i = 0; i < count; i++) {
        if (kind == 1) {
            buf_add_text(out, PICK(letters));
            continue;
        }
        buf_add_text(out, i ? ", " : "");
        if (kind > 2)
            buf_printf(out, "\"%s\":", PICK(keys));
        add_value(out, depth + 1);
    }
    buf_add_text(out, kind == 1 ? "\"" : kind == 2 ? "]" : "}");
}

static void agrees_with_jansson(void **state)
{
    for (int round = 0; round < 20000; round++) {
        scoped_buf struct buf text = { 0 };
        add_value(&text, 0);
        assert_string_not_equal(verdict(buf_bytes(&text)), "json_malformed");
        check_variants(&text);
    }
}

/* Every way that a character can start, against each edge of a continuation byte. */
static void agrees_with_jansson_on_utf8(void **state)
{
    static const char tails[][3] = { "aa", "\x80z", "\x80\x80", "\xbf\xbf", "\xbf\xc0" };
    for (int first = 0x80; first <= 0xff; first++)
        for (int second = 0x7f; second <= 0xc0; second++)
            for (size_t i = 0; i < ARRAY_LEN(tails); i++) {
                scoped_free char *text = xasprintf("\"%c%c%s\"", first, second, tails[i]);
                check_properties(text_bytes(text));
            }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(picks_members),
        cmocka_unit_test(refuses_what_is_not_json),
        cmocka_unit_test(refuses_keys_with_two_readings),
        cmocka_unit_test(holds_its_limits),
        cmocka_unit_test(agrees_with_jansson),
        cmocka_unit_test(agrees_with_jansson_on_utf8),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
