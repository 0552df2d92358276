#include "parser_samples.h"

#include "protocol/target.h"

static struct error err;

static void assert_canonical(const char *raw, const char *text, const char *path)
{
    scoped(target_free) struct target target = { 0 };
    assert_true(target_canonicalize(text_bytes(raw), true, &target, &err));
    assert_text(target.text, text);
    assert_text(target.path, path);
}

static void leaves_ordinary_urls_alone(void **state)
{
    static const char *const cases[][2] = {
        { "/", "/" },
        { "*", "*" },
        { "/a/?", "/a/" },
        { "/@types%2Fnode", "/@types%2Fnode" },
        { "/o/r.git/info/refs?service=git-upload-pack", "/o/r.git/info/refs" },
        { "/b/dt%3D1/a%2Bb%20c%3B%25.txt?X=a%2fb/../é", "/b/dt=1/a+b%20c%3B%25.txt" },
        { "/v2/i/blobs/sha256:0f", "/v2/i/blobs/sha256:0f" },
        { "/compare/a...b/.well-known/..c", "/compare/a...b/.well-known/..c" },
        { "/github.com/%21azure/@v/list", "/github.com/!azure/@v/list" },
    };
    for (size_t i = 0; i < ARRAY_LEN(cases); i++)
        assert_canonical(cases[i][0], cases[i][0], cases[i][1]);
}

static void gives_a_resource_one_spelling(void **state)
{
    static const char *const cases[][2] = {
        { "/a/./b/../c", "/a/c" }, { "/a/%2e%2E/b", "/b" },      { "/a/b/..", "/a/" },
        { "/a/.", "/a/" },         { "//a///b//", "/a/b/" },     { "/a//../b", "/b" },
        { "/%61%7e", "/a~" },      { "/a;v=1/b;j=2;k", "/a/b" }, { "/a/..;x=/b", "/b" },
        { "/@s%2fp", "/@s%2Fp" },  { "/é[", "/%C3%A9%5B" },      { "/a%252fb", "/a%252fb" },
        { "HTTP://h:1/a", "/a" },  { "https://h", "/" },
    };
    for (size_t i = 0; i < ARRAY_LEN(cases); i++)
        assert_canonical(cases[i][0], cases[i][1], cases[i][1]);
    assert_canonical("http://h?a=/..", "/?a=/..", "/");
}

static void refuses_what_has_two_readings(void **state)
{
    static const char *const cases[] = {
        "",
        "a",
        "h:443",
        "ftp://h/",
        "http:///a",
        "/..",
        "/a/../..",
        "/a\\b",
        "/a#b",
        "/a?b#c",
        "/a b",
        "/a?\t",
        "/%",
        "/%4",
        "/%zz",
        "/%u002e",
        "/%00",
        "/%0d%0a",
        "/%7F",
        "/%c0%ae",
        "/a;b",
        "/a/..;/b",
        "/a/..%3B/b",
        "/a%2F..%2Fb",
        "/a/%2e%2e%5cb",
        "/a%2f.",
        "/a/%252e%252E/b",
        "/a/..%25252fb",
    };
    struct target target;
    for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
        if (target_canonicalize(text_bytes(cases[i]), true, &target, &err))
            assert_string_equal(cases[i], "refused");
        assert_string_equal(err.code, "target_invalid");
    }
    assert_false(target_canonicalize(BYTES("/a%5Cb"), false, &target, &err));
    assert_false(target_canonicalize(BYTES("/@types%2fnode"), false, &target, &err));
    assert_non_null(strstr(err.hint, "allow_encoded_slash"));
}

static void decodes_query_pairs(void **state)
{
    static const char *const pairs[][2] = { { "a b", "+=1" }, { "c", "" }, { "", "100%" } };
    struct cursor query = BYTES("&a+b=%2b=1&&c&=100%&"), name, value;
    char room[16];
    for (size_t i = 0; i < ARRAY_LEN(pairs); i++) {
        assert_true(target_query_next(&query, &name, &value));
        assert_text(target_query_decode(name, room), pairs[i][0]);
        assert_text(target_query_decode(value, room), pairs[i][1]);
    }
    assert_false(target_query_next(&query, &name, &value));
}

static void is_idempotent(void **state)
{
    static const char *const parts[] = { "/",  "/", "/a",  "/b",  ".",   "..", "%2e", "%2f", "%25",
                                         "2e", ";", ";a=", "%3b", "%40", "@",  "%5C", "?",   "é" };
    for (int round = 0; round < 30000; round++) {
        scoped_buf struct buf raw = { 0 };
        buf_add_text(&raw, pick(8) ? "/" : "http://h");
        for (size_t n = pick(10); n > 0; n--)
            buf_add_text(&raw, PICK(parts));
        check_variants(&raw);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(leaves_ordinary_urls_alone),
        cmocka_unit_test(gives_a_resource_one_spelling),
        cmocka_unit_test(refuses_what_has_two_readings),
        cmocka_unit_test(decodes_query_pairs),
        cmocka_unit_test(is_idempotent),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
