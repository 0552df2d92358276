#include "expect.h"

#include <fcntl.h>
#include <spawn.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>

#include "base/alloc.h"
#include "base/file.h"
#include "policy/gitconfig.h"

static struct cursor text_of(const char *text)
{
    return (struct cursor){ text, strlen(text) };
}

/* What the real Git reads, as "KEY\nVALUE" or "KEY", each ended by a NUL. */
static bool git_list(const struct buf *text, struct buf *out)
{
    scoped_fd int input = memfd_create("input", MFD_CLOEXEC);
    scoped_fd int output = memfd_create("output", MFD_CLOEXEC);
    assert_int_equal(pwrite(input, text->data, text->len, 0), text->len);
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, input, STDIN_FILENO);
    posix_spawn_file_actions_adddup2(&actions, output, STDOUT_FILENO);
    posix_spawn_file_actions_addopen(&actions, STDERR_FILENO, "/dev/null", O_WRONLY, 0);
    pid_t git;
    int status;
    char *argv[] = { "git", "config", "--file", "-", "--list", "--null", NULL };
    assert_int_equal(posix_spawnp(&git, "git", &actions, NULL, argv, environ), 0);
    posix_spawn_file_actions_destroy(&actions);
    assert_int_equal(waitpid(git, &status, 0), git);
    assert_int_equal(lseek(output, 0, SEEK_SET), 0);
    assert_true(file_read_fd(output, 1 << 20, out));
    return status == 0;
}

/* Versions of Git differ on tabs inside a value. */
static char *untabbed(const char *text)
{
    char *copy = xstrdup(text);
    for (char *tab; (tab = strchr(copy, '\t'));)
        *tab = ' ';
    return copy;
}

static void assert_same_entries(const struct buf *listed, const struct strv *keys,
                                const struct strv *values)
{
    struct cursor theirs = { listed->data, listed->len };
    for (size_t i = 0; i < keys->len; i++) {
        const char *entry;
        assert_true(cursor_string(&theirs, &entry));
        scoped_free char *whole = xasprintf("%s%s", entry, strchr(entry, '\n') ? "" : "\ntrue");
        scoped_free char *ours = xasprintf("%s\n%s", keys->items[i], values->items[i]);
        scoped_free char *left = untabbed(whole), *right = untabbed(ours);
        assert_string_equal(left, right);
    }
    assert_true(cursor_empty(&theirs));
}

static void parser_agrees_with_git(void **state)
{
    static const char *const pieces[] = {
        "\n[Core]",   "\n[a \"B.c\"]",
        "\n[a.B]",    "\n[a  \"q\\\"\\x\"] ",
        "\nKey = ",   "\n\tk-2=",
        "\nbare\n",   "\nk = v",
        "\nk = v",    "word",
        " ",          "\t",
        "\r\n",       "\\\n",
        "\\\r\n",     "\\n",
        "\\\\",       "\\\"",
        "\"a ;# b\"", "\"\"",
        " # note\\",  ";",
        "=",          "[x]",
        "\u00e9",     "\"",
        "\\q",
    };
    unsigned seed = 1, accepted = 0, refused = 0;
    for (int round = 0; round < 600; round++) {
        scoped_buf struct buf text = { 0 }, listed = { 0 };
        buf_add_text(&text, round % 5 ? "[s]\nk =" : "\xef\xbb\xbf[s] k=");
        for (int i = rand_r(&seed) % 10; i > 0; i--)
            buf_add_text(&text, pieces[(size_t)rand_r(&seed) % ARRAY_LEN(pieces)]);
        scoped_strv struct strv keys = { 0 }, values = { 0 };
        bool ours = gitconfig_parse((struct cursor){ text.data, text.len }, &keys, &values);
        if (ours != git_list(&text, &listed))
            fail_msg("only %s accepts:\n%s", ours ? "Cordon" : "Git", text.data);
        if (ours)
            assert_same_entries(&listed, &keys, &values);
        ++*(ours ? &accepted : &refused);
    }
    assert_true(accepted > 200 && refused > 50);
}

static void doubtful_text_is_refused(void **state)
{
    scoped_strv struct strv keys = { 0 }, values = { 0 };
    assert_false(gitconfig_parse((struct cursor){ "[a]\nk=v\0w", 9 }, &keys, &values));
    assert_false(gitconfig_parse(text_of("[a]\nk=v\r[core]pager=x"), &keys, &values));
    assert_false(gitconfig_parse(text_of("k=v"), &keys, &values));

    scoped_buf struct buf wide = { 0 };
    buf_printf(&wide, "[%0100000d]\n", 0);
    for (int i = 0; i < 100000; i++)
        buf_add_text(&wide, "k\n");
    assert_false(gitconfig_parse((struct cursor){ wide.data, wide.len }, &keys, &values));
}

#define ORIGIN "[remote \"origin\"]\nurl = https://example.test/a.git\n"
#define USERS "[core]\neditor = vi\neditor = ed\n"

static bool is_below_srv(const void *context, const char *path)
{
    return strncmp(path, "/srv/", strlen("/srv/")) == 0;
}

/* NULL if the change is inert, and else the key at fault. */
static void assert_change(const char *before, const char *after, const char *relative,
                          const char *expected)
{
    struct gitconfig_place place = { relative, is_below_srv };
    scoped_free char *key = NULL;
    bool inert = gitconfig_change_is_inert(text_of(before), text_of(after), &place, &key);
    if (inert != !expected || (expected && strcmp(key, expected) != 0))
        fail_msg("%s\ngave %s", after, inert ? "inert" : key);
}

static void everyday_changes_pass(void **state)
{
    assert_change("", "[core]\nrepositoryformatversion = 0\nfilemode = true\nbare = false\n", "",
                  NULL);
    assert_change(USERS ORIGIN,
                  ORIGIN USERS "[branch \"a.b\"]\nremote = origin\nmerge = refs/heads/a", "", NULL);
    assert_change(USERS ORIGIN, USERS "[user]\nname = A B\n", "", NULL);
    assert_change(ORIGIN, ORIGIN "tagOpt = --no-tags\ngh-resolved = base\n", "", NULL);
    assert_change("[remote \"o\"]\nurl = /old\n", "[remote \"o\"]\nurl = /old\nprune\n", "", NULL);
    assert_change("", "[core]\nworktree = ../../../../lib/x\n", "modules/lib/x", NULL);
}

static void other_changes_are_named(void **state)
{
    assert_change(USERS, USERS "FsMonitor = x\n", "", "core.fsmonitor");
    assert_change(USERS, "[core]\neditor = ed\neditor = vi\n", "", "core.editor");
    assert_change(USERS, "", "", "core.editor");
    assert_change("", "[include]\npath = x\n", "", "include.path");
    assert_change("", "[user \"x\"]\nname = x\n", "", "user.x.name");
    assert_change("", "[submodule \"s\"]\nupdate = !x\n", "", "submodule.s.update");
    assert_change("", "[remote \"--x\"]\nurl = https://example.test\n", "", "remote.--x.url");
    assert_change(ORIGIN, ORIGIN "[branch \"b\"]\nremote = dir\n", "", "branch.b.remote");
    assert_change(ORIGIN "[branch \"b\"]\nremote = origin\n", "[branch \"b\"]\nremote = origin\n",
                  "", "branch.b.remote");
    assert_change("", "[core]\nworktree = ../../../../x\n", "modules/x", "core.worktree");
    assert_change("", "[core]\nworktree = ../../../.git/hooks\n", "modules/x", "core.worktree");
    assert_change("", "[core]\nworktree = ../..\n", "", "core.worktree");
    assert_change("", "[core", "", "(syntax)");
}

static void only_safe_urls_pass(void **state)
{
    static const char *const urls[][16] = {
        { "https://u:p@example.test/a%20b", "ssh://git@example.test:22/a",
          "git@example.test:a/b.git", "/srv/a", "file:///srv/a.git" },
        { "ext::sh -c x", "helper://x", "-oProxyCommand=x:y", "ssh://-oProxyCommand=x/y", "a@-b:c",
          "ssh://`x`/y", "https://a/%0ahost=b", "./dir", "dir", "/p/dir", "file:///srv/%2e%2e/p",
          "file:///p/dir", "" },
    };
    for (size_t bad = 0; bad < 2; bad++) {
        for (const char *const *url = urls[bad]; *url; url++) {
            scoped_free char *after = xasprintf("[remote \"o\"]\nurl = %s\n", *url);
            assert_change("", after, "", bad ? "remote.o.url" : NULL);
        }
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(parser_agrees_with_git), cmocka_unit_test(doubtful_text_is_refused),
        cmocka_unit_test(everyday_changes_pass),  cmocka_unit_test(other_changes_are_named),
        cmocka_unit_test(only_safe_urls_pass),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
