#include "expect.h"

#include "command_properties.h"

static bool matches(const char *text, const char *line, enum command_match how)
{
    struct error err;
    scoped_strv struct strv argv = { 0 };
    struct command_pattern *pattern = command_pattern_parse(text, &err);
    assert_non_null(pattern);
    assert_true(command_split(line, &argv, &err));
    struct command command = { argv.items[0], &argv };
    bool matched = command_pattern_matches(pattern, &command, how);
    assert_true(pattern_is_sound(pattern, &command));
    command_pattern_free(pattern);
    return matched;
}

static void patterns_match_as_the_manual_says(void **state)
{
    enum {
        NEITHER,
        DENY_ONLY,
        BOTH
    };
    static const struct {
        const char *pattern, *line;
        int expected;
    } cases[] = {
        { "git push *", "git push", BOTH },
        { "git push *", "/usr/bin/git push origin main", BOTH },
        { " git\tpush  *\r\n", "git push ''", BOTH },
        { "git push *", "git -C dir -c a=b --no-pager push", DENY_ONLY },
        { "git push *", "/usr/lib/git-core/git-push origin", DENY_ONLY },
        { "git push *", "git stash push", NEITHER },
        { "git push *", "git commit -m push", NEITHER },
        { "git push *", "git --git-dir=x stash push", NEITHER },
        { "git push *", "git pushy", NEITHER },
        { "git push *", "legit push", NEITHER },
        { "git push *", "git 'push origin'", NEITHER },
        { "git *", "git-lfs pull", NEITHER },
        { "git push", "git push --force", DENY_ONLY },
        { "git push", "git push origin", NEITHER },
        { "git push --force *", "git push origin --force", DENY_ONLY },
        { "git push --force *", "git push --force=yes", DENY_ONLY },
        { "git push --force *", "git push --force-with-lease", NEITHER },
        { "git push --force* *", "git push --force-with-lease", BOTH },
        { "git * main", "git push origin main", BOTH },
        { "rm -rf *", "rm -f a -vr", DENY_ONLY },
        { "rm -rf *", "rm -r fine", NEITHER },
        { "find * -delete", "find . -type l -depth -ls", NEITHER },
        { "cargo publish *", "cargo +nightly publish", DENY_ONLY },
        { "python* *", "/usr/bin/python3.11 -V", BOTH },
        { "/tmp/* *", "/tmp/a/b", BOTH },
        { "/tmp/git *", "/usr/bin/git", NEITHER },
        { "./bin/deploy *", "/project/bin/deploy now", BOTH },
        { "./bin/deploy *", "/project/sbin/deploy now", NEITHER },
        { "echo 'a *' \\* [x]?", "echo 'a *' '*' [x]?", BOTH },
        { "echo \\*", "echo a", NEITHER },
        { "echo [x]", "echo x", NEITHER },
        { "*", "ls", BOTH },
    };
    for (size_t i = 0; i < ARRAY_LEN(cases); i++)
        if (matches(cases[i].pattern, cases[i].line, COMMAND_LOOSELY) +
                matches(cases[i].pattern, cases[i].line, COMMAND_EXACTLY) !=
            cases[i].expected)
            fail_msg("'%s' on '%s'", cases[i].pattern, cases[i].line);
}

static void an_alias_counts_against_a_command_and_never_for_it(void **state)
{
    struct error err;
    struct command_pattern *pattern = command_pattern_parse("npm publish *", &err);
    struct strv script = { (char *[]){ "node", "cli.js", "publish", NULL }, 3 };
    struct strv forged = { (char *[]){ "npm", "publish", NULL }, 2 };
    struct command_alias aliases[] = { { "npm", 99 }, { "npm", 2 } };
    const struct command commands[] = { { "/usr/bin/node", &script, "/", aliases, 2 },
                                        { "/tmp/x", &forged } };
    for (size_t i = 0; i < ARRAY_LEN(commands); i++) {
        assert_true(command_pattern_matches(pattern, &commands[i], COMMAND_LOOSELY));
        assert_false(command_pattern_matches(pattern, &commands[i], COMMAND_EXACTLY));
    }
    command_pattern_free(pattern);
}

static void bad_patterns_are_refused(void **state)
{
    char many[2 * COMMAND_MAX_WORDS + 2] = "", huge[COMMAND_MAX_PATTERN + 2] = "";
    for (size_t i = 0; i < sizeof many - 1; i++)
        many[i] = i % 2 ? ' ' : '*';
    memset(huge, 'a', sizeof huge - 1);
    const char *bad[] = { "", " \t", "'' x", "git 'push", "a\\", "curl * | sh", "a;b", many, huge };
    for (size_t i = 0; i < ARRAY_LEN(bad); i++) {
        struct error err;
        assert_null(command_pattern_parse(bad[i], &err));
        assert_string_equal(err.code, "policy_invalid");
        assert_true(err.hint[0]);
    }
    assert_true(matches(many + 2, "a b", COMMAND_EXACTLY));
}

static void draw(struct buf *out, const char *const *pieces, size_t count, unsigned *seed)
{
    buf_add_text(out, rand_r(seed) % 4 ? "a" : "/b/a-b");
    for (int left = rand_r(seed) % 5; left > 0; left--)
        buf_printf(out, "%s%s", rand_r(seed) % 6 ? " " : "", pieces[(size_t)rand_r(seed) % count]);
}

static void a_deny_matches_whatever_an_allow_does(void **state)
{
    static const char *const pieces[] = { "a", "b", "-f",  "-rf",   "--x=1", "--x", "+v", "''",
                                          "-", "?", "\\*", "'a b'", "*",     "*",   "*",  "-*" };
    unsigned seed = 1, exact = 0, loose = 0;
    for (int round = 0; round < 30000; round++) {
        scoped_buf struct buf pattern = { 0 }, line = { 0 };
        draw(&pattern, pieces, ARRAY_LEN(pieces), &seed);
        draw(&line, pieces, ARRAY_LEN(pieces), &seed);
        exact += matches(pattern.data, line.data, COMMAND_EXACTLY);
        loose += matches(pattern.data, line.data, COMMAND_LOOSELY);
        assert_true(matches(line.data, line.data, COMMAND_EXACTLY));
    }
    assert_in_range(exact, 1000, loose - 500);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(patterns_match_as_the_manual_says),
        cmocka_unit_test(an_alias_counts_against_a_command_and_never_for_it),
        cmocka_unit_test(bad_patterns_are_refused),
        cmocka_unit_test(a_deny_matches_whatever_an_allow_does),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
