#include <setjmp.h>
#include <stdarg.h>
#include <string.h>
#include <sys/stat.h>

#include <cmocka.h>

#include "base/alloc.h"
#include "base/path.h"
#include "sandbox/guard_zones.h"

static struct guard guard;

static int set_up(void **state)
{
    strv_add(&guard.zones[ZONE_PRIVATE], "/home/me");
    strv_add(&guard.zones[ZONE_WRITABLE], "/home/me/p");
    strv_add(&guard.zones[ZONE_READ_ONLY], "/home/me/p/lib/vendor");
    strv_add(&guard.zones[ZONE_WRITABLE], "/home/me/p/lib/vendor/cache");
    strv_add(&guard.zones[ZONE_PROTECT], "/home/me/p/cordon.yaml");
    strv_add(&guard.zones[ZONE_DENY], "/home/me/p/conf/keys");
    strv_add(&guard.zones[ZONE_WRITABLE], "/home/me/p/conf/keys/public");
    strv_add(&guard.zones[ZONE_WRITABLE], "/srv/bare");
    strv_add(&guard.git_dirs, "/home/me/p/.git");
    strv_add(&guard.git_dirs, "/srv/bare");
    strv_add(&guard.zones[ZONE_WRITABLE], "/srv/shared");
    strv_add(&guard.zones[ZONE_PRIVATE], "/tmp");
    strv_add(&guard.zones[ZONE_PRIVATE], "/proc");
    guard.workdir = xstrdup("/home/me/p");
    guard.home = xstrdup("/home/me");
    guard_index(&guard);
    return 0;
}

static int tear_down(void **state)
{
    guard_free(&guard);
    return 0;
}

#define P "/home/me/p"

struct example {
    struct guard_request request;
    const char *outcome; /* "allow", "inspect", or the rule that refuses */
};

static void check(const struct example *examples, size_t count)
{
    for (const struct example *e = examples; e < examples + count; e++) {
        const char *rule = NULL;
        enum guard_verdict verdict = guard_judge(&guard, &e->request, &rule);
        const char *got = verdict == GUARD_ALLOW     ? "allow"
                          : verdict == GUARD_INSPECT ? "inspect"
                                                     : rule;
        if (strcmp(got, e->outcome) != 0)
            fail_msg("action %d on %s: %s, not %s", e->request.action, e->request.path, got,
                     e->outcome);
    }
}

static void the_longest_zone_decides_but_a_deny_always_does(void **state)
{
    static const struct example examples[] = {
        { { GUARD_WRITE, P "/lib/own.c", S_IFREG }, "allow" },
        { { GUARD_WRITE, P "/lib/vendor/x.c", S_IFREG }, "read_only" },
        { { GUARD_READ, P "/lib/vendor/x.c", S_IFREG }, "allow" },
        { { GUARD_WRITE, P "/lib/vendored.c", S_IFREG }, "allow" },
        { { GUARD_WRITE, P "/lib/vendor/cache/x", S_IFREG }, "allow" },
        { { GUARD_CREATE, P "/cordon.yaml", S_IFREG }, "protect" },
        { { GUARD_LINK_FROM, P "/cordon.yaml", S_IFREG }, "protect" },
        { { GUARD_CREATE, P "/docs/cordon.yaml", S_IFREG }, "allow" },
        { { GUARD_READ, P "/conf/keys/public/id", S_IFREG }, "deny" },
        { { GUARD_READ, P "/conf/other", S_IFREG }, "allow" },
    };
    check(examples, ARRAY_LEN(examples));
}

static void the_way_to_a_zone_cannot_be_redirected(void **state)
{
    static const struct example examples[] = {
        { { GUARD_MOVE_FROM, P "/conf", S_IFDIR }, "deny" },
        { { GUARD_MOVE_TO, P "/conf", S_IFDIR, P "/other" }, "deny" },
        { { GUARD_CREATE, P "/conf", S_IFLNK, "other" }, "deny" },
        { { GUARD_MOVE_FROM, P "/lib", S_IFDIR }, "read_only" },
        { { GUARD_CREATE, P "/conf", S_IFDIR }, "allow" },
        { { GUARD_MOVE_FROM, P "/con", S_IFDIR }, "allow" },
    };
    check(examples, ARRAY_LEN(examples));
}

static void case_is_ignored_only_where_a_file_system_might(void **state)
{
    check(&(struct example){ { GUARD_CREATE, P "/Cordon.YAML", S_IFREG }, "allow" }, 1);
    guard.fold_case = true;
    check(&(struct example){ { GUARD_CREATE, P "/Cordon.YAML", S_IFREG }, "protect" }, 1);
    guard.fold_case = false;
}

/* Names that sort on either side of a slash, and differ in case. */
static char *random_path(unsigned *seed)
{
    static const char *const names[] = { "a", "A", "a.b", "a0", "b" };
    struct buf path = { 0 };
    for (int depth = rand_r(seed) % 4; depth > 0; depth--)
        buf_printf(&path, "/%s", names[(size_t)rand_r(seed) % ARRAY_LEN(names)]);
    buf_add_text(&path, path.len > 0 ? "" : "/");
    return buf_take(&path);
}

static bool is_within(const char *path, const char *dir, bool fold_case)
{
    size_t len = strlen(dir);
    return path_within(path, dir) ||
           (fold_case && strncasecmp(path, dir, len) == 0 && (path[len] == '/' || !path[len]));
}

static void compare_with_scan(const struct guard *some, const char *path)
{
    enum zone_kind holding = ZONE_PRIVATE, beneath = ZONE_PRIVATE;
    size_t longest = 0;
    for (enum zone_kind kind = 0; kind < ZONE_KINDS; kind++) {
        strv_foreach (zone, &some->zones[kind]) {
            if (is_within(zone, path, some->fold_case) && strlen(zone) > strlen(path))
                beneath = kind;
            if (is_within(path, zone, some->fold_case && kind >= ZONE_READ_ONLY) &&
                (kind == ZONE_DENY || strlen(zone) >= longest)) {
                holding = kind;
                longest = strlen(zone);
            }
        }
    }
    const char *unused;
    assert_int_equal(guard_zone_of(some, path, &unused), holding);
    assert_int_equal(guard_zone_beneath(some, path), beneath);
}

static void the_index_agrees_with_a_scan_of_every_zone(void **state)
{
    unsigned seed = 1;
    for (int round = 0; round < 2000; round++) {
        scoped(guard_free) struct guard some = { .fold_case = round % 2 };
        for (int i = 0; i < round % 12; i++)
            strv_add_owned(&some.zones[rand_r(&seed) % ZONE_KINDS], random_path(&seed));
        guard_index(&some);
        for (int i = 0; i < 20; i++) {
            scoped_free char *path = random_path(&seed);
            compare_with_scan(&some, path);
        }
    }
}

static void a_stale_index_denies(void **state)
{
    const char *unused;
    scoped(guard_free) struct guard some = { 0 };
    strv_add(&some.zones[ZONE_WRITABLE], "/a");
    assert_int_equal(guard_zone_of(&some, "/a/b", &unused), ZONE_DENY);
    guard_index(&some);
    assert_int_equal(guard_zone_of(&some, "/a/b", &unused), ZONE_WRITABLE);
}

static void git_directories_stay_harmless_at_any_depth(void **state)
{
    static const struct example examples[] = {
        { { GUARD_CREATE, P "/a/.git", S_IFDIR }, "allow" },
        { { GUARD_CREATE, P "/a/.git", S_IFREG }, "inspect" },
        { { GUARD_CREATE, P "/a/.git", S_IFLNK, "x" }, "git" },
        { { GUARD_MOVE_TO, P "/a/.git", S_IFDIR, P "/prepared" }, "git" },
        { { GUARD_MOVE_TO, P "/a/.git", S_IFDIR, P "/b/.git" }, "allow" },
        { { GUARD_MOVE_FROM, P "/.git", S_IFDIR }, "git" },
        { { GUARD_CREATE, P "/a/.git/hooks", S_IFDIR }, "allow" },
        { { GUARD_CREATE, P "/a/.git/hooks", S_IFLNK, "../x" }, "git" },
        { { GUARD_CREATE, P "/a/.git/hooks/pre-commit.sample", S_IFREG }, "allow" },
        { { GUARD_CREATE, P "/a/.GIT/Hooks/pre-commit", S_IFREG }, "git" },
        { { GUARD_DELETE, P "/a/.git/hooks/pre-commit", S_IFREG }, "allow" },
        { { GUARD_WRITE, P "/.git/config", S_IFREG }, "git" },
        { { GUARD_LINK_FROM, P "/.git/config", S_IFREG }, "git" },
        { { GUARD_MOVE_TO, P "/.git/config", S_IFREG, P "/.git/config.lock" }, "inspect" },
        { { GUARD_DELETE, P "/.git/config", S_IFREG }, "git" },
        { { GUARD_DELETE, P "/a/.git/config", S_IFREG }, "allow" },
        { { GUARD_CREATE, P "/.git/commondir", S_IFREG }, "git" },
        { { GUARD_CREATE, P "/.git/worktrees/w/commondir", S_IFREG }, "inspect" },
        { { GUARD_CREATE, P "/.git/modules/x/objects/hooks/post-merge", S_IFREG }, "git" },
        { { GUARD_CREATE, P "/.git/modules/x/refs/heads/y/hooks/post-merge", S_IFREG }, "git" },
        { { GUARD_CREATE, P "/.git/modules/hooks/post-merge", S_IFREG }, "git" },
        { { GUARD_CREATE, P "/.git/modules/commondir", S_IFREG }, "git" },
        { { GUARD_MOVE_TO, P "/.git/modules/x", S_IFDIR, P "/a/.git" }, "git" },
        { { GUARD_CREATE, P "/.git/modules/x", S_IFLNK, "../../x" }, "git" },
        { { GUARD_CREATE, P "/.git/modules", S_IFLNK, "testing" }, "git" },
        { { GUARD_CREATE, P "/.git/modules/x/tAb3dEf", S_IFLNK, "testing" }, "allow" },
        { { GUARD_CREATE, P "/.git/worktrees/hooks/HEAD", S_IFREG }, "allow" },
        { { GUARD_CREATE, P "/.git/refs/heads/hooks/x", S_IFREG }, "allow" },
        { { GUARD_CREATE, P "/.git/" GUARD_TEMPORARY, S_IFREG }, "git" },
        { { GUARD_CREATE, "/srv/bare/hooks/update", S_IFREG }, "git" },
        { { GUARD_CREATE, "/home/me/scratch/.git/hooks/pre-commit", S_IFREG }, "allow" },
    };
    check(examples, ARRAY_LEN(examples));
}

static bool accepts(const char *path, const char *content)
{
    scoped_free char *detail = NULL;
    scoped_buf struct buf text = { 0 };
    buf_add_text(&text, content);
    return guard_accepts_content(&guard, path, (struct cursor){ 0 }, &text, &detail);
}

static void pointers_lead_only_to_guarded_directories(void **state)
{
    assert_true(accepts(P "/w/.git", "gitdir: " P "/.git/worktrees/w\n"));
    assert_true(accepts(P "/s/.git", "gitdir: ../.git/modules/s\n"));
    assert_true(accepts(P "/w/s/.git", "gitdir: ../../../p/.git/worktrees/w/modules/s\n"));
    assert_false(accepts(P "/s/.git", "gitdir: /state/sandboxes/1/home/r/.git\n"));
    assert_false(accepts(P "/s/.git", "gitdir: /proc/9/root/tmp/r/.git/modules/s\n"));
    assert_false(accepts(P "/s/.git", "gitdir: ../link/.git/modules/s\n"));
    assert_false(accepts(P "/s/.git", "gitdir: " P "/link/.git/worktrees/w\n"));
    assert_false(accepts(P "/s/.git", "gitdir: ../.git/worktrees\n"));
    assert_false(accepts(P "/s/.git", "gitdir: ../prepared\n"));
    assert_false(accepts(P "/s/.git", "gitdir: ../.git/modules/../../prepared\n"));
    assert_false(accepts(P "/s/.git", "gitdir: ../.git/objects/prepared\n"));
    assert_false(accepts(P "/s/.git", "gitdir: ../.git\n/../prepared\n"));
    assert_true(accepts(P "/.git/worktrees/w/commondir", "../..\n"));
    assert_false(accepts(P "/.git/worktrees/w/commondir", "../../../prepared\n"));
    assert_true(accepts(P "/a/.git/config", "[core]\n\tbare = false\n"));
    assert_false(accepts(P "/a/.git/config", "[core]\n\tfsmonitor = ./x\n"));
}

static bool accepts_remote(const char *config, const char *url)
{
    scoped_free char *content = xasprintf("[remote \"o\"]\nurl = %s\n", url);
    return accepts(config, content);
}

static void the_projects_remotes_cannot_lead_to_planted_hooks(void **state)
{
    assert_true(accepts_remote(P "/.git/config", "/srv/shared/a.git"));
    assert_true(accepts_remote(P "/.git/config", "../../../srv/shared/a.git"));
    assert_true(accepts_remote(P "/.git/config", "/tmp/a.git"));
    assert_true(accepts_remote(P "/.git/config", P "/."));
    assert_true(accepts_remote(P "/clone/.git/config", P "/planted"));
    assert_false(accepts_remote(P "/.git/config", P "/planted"));
    assert_false(accepts_remote(P "/.git/config", "planted"));
    assert_false(accepts_remote(P "/.git/config", P "/lib/vendor/cache/planted"));
    assert_false(accepts_remote(P "/.git/config", "link/../../../../tmp/a.git"));
    assert_false(accepts_remote(P "/.git/config", "/proc/self/cwd/planted"));
    assert_false(accepts_remote(P "/.git/config", "/home/me/link-to-p/planted"));
    assert_false(accepts_remote(P "/.git/config", "/unseen/planted"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_longest_zone_decides_but_a_deny_always_does),
        cmocka_unit_test(the_way_to_a_zone_cannot_be_redirected),
        cmocka_unit_test(case_is_ignored_only_where_a_file_system_might),
        cmocka_unit_test(the_index_agrees_with_a_scan_of_every_zone),
        cmocka_unit_test(a_stale_index_denies),
        cmocka_unit_test(git_directories_stay_harmless_at_any_depth),
        cmocka_unit_test(the_projects_remotes_cannot_lead_to_planted_hooks),
        cmocka_unit_test(pointers_lead_only_to_guarded_directories),
    };
    return cmocka_run_group_tests(tests, set_up, tear_down);
}
