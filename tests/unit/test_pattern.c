#include "expect.h"

#include "pattern_reference.h"
#include "policy/pattern.h"

enum {
    PATH = PATTERN_PATH,
    LOOSE = PATTERN_PATH | PATTERN_LOOSE,
};

static bool matches(const char *glob, const char *text, unsigned flags)
{
    scoped(pattern_free) struct pattern pattern = { 0 };
    assert_null(pattern_add(&pattern, glob));
    bool matched = pattern_matches(&pattern, (struct cursor){ text, strlen(text) }, flags);
    struct cursor prefix = pattern_prefix(&pattern);
    assert_true(!matched || strncasecmp(text, prefix.data, prefix.len) == 0);
    return matched;
}

static void each_wildcard_has_its_meaning(void **state)
{
    static const struct {
        const char *glob, *yes, *no;
        unsigned flags;
    } cases[] = {
        { "/a/*", "/a/b", "/a/b/c", PATH },
        { "/a/**", "/a/b/c", "/a", PATH },
        { "/**/refs", "/refs", "/xrefs", PATH },
        { "/bot*/**", "/bot1:x/send", "/robot/send", PATH },
        { "/v?", "/v1", "/v/", PATH },
        { "/v[1-3x]", "/v2", "/v4", PATH },
        { "/v[!1-3]", "/v4", "/v/", PATH },
        { "/[]a]", "/]", "/b", PATH },
        { "/{a,b/c,}x", "/b/cx", "/bx", PATH },
        { "/{a,b}{c,d}", "/bc", "/ab", PATH },
        { "/a\\*", "/a*", "/ab", PATH },
        { "read_*", "read_a.b/c", "Read_a" },
        { "", "", "a" },
        { "/admin/**", "/Admin", "/administrator", LOOSE },
        { "/admin", "/ADMIN/", "/admin/x", LOOSE },
    };
    for (size_t i = 0; i < ARRAY_LEN(cases); i++)
        if (!matches(cases[i].glob, cases[i].yes, cases[i].flags) ||
            matches(cases[i].glob, cases[i].no, cases[i].flags))
            fail_msg("%s", cases[i].glob);
}

static void bad_globs_are_refused(void **state)
{
    static const char *const globs[] = {
        "[a", "[]", "[!", "a\\", "{a", "a}", "{a,{b}}", "{a,b}{a,b}{a,b}{a,b}{a,b}{a,b}{a,b}",
    };
    for (size_t i = 0; i < ARRAY_LEN(globs); i++) {
        scoped(pattern_free) struct pattern pattern = { 0 };
        assert_non_null(pattern_add(&pattern, globs[i]));
    }
}

static void a_path_is_spelt_as_requests_are(void **state)
{
    static const char *const cases[][2] = {
        { "**", "/**" },
        { "/**/", "/**" },
        { "/%61%40b/c%2fd", "/a@b/c%2Fd" },
        { "/caf\u00e9 x", "/caf%C3%A9%20x" },
        { "/%2a{a,b}[0-9]", "/\\*{a,b}[0-9]" },
        { "a" },
        { "/a//b" },
        { "/a/%2e%2E/b" },
        { "/a?x=1" },
        { "/a%2" },
    };
    for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
        scoped_buf struct buf spelt = { 0 };
        const char *why = pattern_spell_path(cases[i][0], &spelt);
        assert_string_equal(why ? "refused" : spelt.data, cases[i][1] ?: "refused");
    }
}

static void draw(char *out, size_t max, const char *alphabet, unsigned *seed)
{
    size_t len = (size_t)rand_r(seed) % max;
    for (size_t i = 0; i < len; i++)
        out[i] = alphabet[(size_t)rand_r(seed) % strlen(alphabet)];
    out[len] = '\0';
}

static void it_agrees_with_the_definition(void **state)
{
    unsigned seed = 1, matched = 0;
    for (int round = 0; round < 300000; round++) {
        char glob[10] = "", text[10] = "";
        draw(glob, sizeof glob, "ab//***?", &seed);
        draw(text, sizeof text, "aab//", &seed);
        bool path = round % 4, expected = reference_matches(glob, glob, text, path);
        if (matches(glob, text, path ? PATH : 0) != expected ||
            (expected && path && !matches(glob, text, LOOSE)))
            fail_msg("'%s' on '%s'", glob, text);
        matched += expected;
    }
    assert_in_range(matched, 10000, 290000);
}

/* Quadratic time would be hours here. */
static void a_long_text_takes_linear_time(void **state)
{
    static char text[1 << 21];
    memset(text, 'a', sizeof text - 1);
    assert_false(matches("**a*a*a*b", text, PATH));
    for (size_t i = sizeof text / 2; i < sizeof text - 1; i += 2)
        text[i] = '/';
    assert_false(matches("**a*/**/a*/*b", text, LOOSE));
    assert_true(matches("**a*/**/a*/*a/", text, PATH));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_wildcard_has_its_meaning),
        cmocka_unit_test(bad_globs_are_refused),
        cmocka_unit_test(a_path_is_spelt_as_requests_are),
        cmocka_unit_test(it_agrees_with_the_definition),
        cmocka_unit_test(a_long_text_takes_linear_time),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
