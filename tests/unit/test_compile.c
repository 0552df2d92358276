#include "expect.h"

#include <fcntl.h>
#include <spawn.h>
#include <stdio.h>
#include <string.h>
#include <sys/wait.h>

#include "base/alloc.h"
#include "base/file.h"
#include "base/path.h"
#include "compiler/compile.h"
#include "compiler/settings.h"
#include "policy/network.h"

/* Each test has a directory of its own, the top, which holds `home`, the repository `p` and
 * Cordon's `config`. Paths in the tests are relative to it, and `@` in any text stands for it. */
static char *top;
static struct dirs dirs;
static struct compiled out;
static struct error err;
static const struct file_policy *files;

static char *expand(const char *text)
{
    struct buf expanded = { 0 };
    for (; *text; text++)
        buf_add(&expanded, *text == '@' ? top : text, *text == '@' ? strlen(top) : 1);
    return buf_take(&expanded);
}

static void sh(const char *script)
{
    scoped_free char *expanded = expand(script);
    scoped_free char *whole = xasprintf(
        "cd %s; export HOME=$PWD/home GIT_CONFIG_NOSYSTEM=1; umask 022\n"
        "g() { git -c user.name=t -c user.email=t -c protocol.file.allow=always \"$@\"; }\n"
        "program() { mkdir -p ${1%%/*}; echo \"$2\" >$1; chmod +x $1; }\n%s",
        top, expanded);
    pid_t child;
    int status;
    char *argv[] = { "sh", "-ec", whole, NULL };
    assert_int_equal(
        posix_spawnp(&child, "sh", NULL, NULL, argv, (char *[]){ "PATH=/usr/bin:/bin", NULL }), 0);
    assert_int_equal(waitpid(child, &status, 0), child);
    assert_int_equal(status, 0);
}

static int enter(void **state)
{
    char name[] = "/tmp/cordon-compile-XXXXXX";
    assert_non_null(mkdtemp(name));
    top = realpath(name, NULL);
    dirs = (struct dirs){ expand("@/config"), expand("@/state"), expand("@/state/run") };
    sh("mkdir -p home/.ssh config p/sub; g init -q p");
    return 0;
}

static int leave(void **state)
{
    compiled_free(&out);
    dirs_free(&dirs);
    assert_true(file_remove_tree(top));
    free(top);
    return 0;
}

/* `members` is part of a request, with ' for ". */
static bool try_compile(const char *workdir, const char *policy, const char *members)
{
    scoped_free char *format =
        xasprintf("{'command': ['true'], 'workdir': '@/%s', 'home': '@/home'%s%s}", workdir,
                  members ? ", " : "", members ?: "");
    for (char *quote; (quote = strchr(format, '\''));)
        *quote = '"';
    scoped_free char *text = expand(format), *yaml = expand(policy ?: "");
    scoped_json json_t *request = json_loads(text, 0, NULL);
    assert_non_null(request);
    if (policy)
        json_object_set_new(request, "policies",
                            json_pack("[{s:s, s:s}]", "file", "mine.yaml", "text", yaml));
    compiled_free(&out);
    bool compiled = compile_request(request, NULL, &dirs, NULL, &out, &err);
    files = compiled ? &out.policy->files : NULL;
    return compiled;
}

static void compile(const char *workdir, const char *policy, const char *members)
{
    if (!try_compile(workdir, policy, members))
        fail_msg("%s: %s", err.code, err.message);
}

static void assert_refused(const char *workdir, const char *policy, const char *members,
                           const char *code)
{
    assert_false(try_compile(workdir, policy, members));
    assert_string_equal(err.code, code);
}

static bool lists(const struct strv *list, const char *name)
{
    scoped_free char *path = path_join(top, name);
    return strv_contains(list, path);
}

static enum file_access access_of(const char *name)
{
    scoped_free char *path = path_join(top, name);
    return file_policy_access(files, path);
}

#define assert_hidden(name) assert_int_equal(access_of(name), FILE_HIDDEN)
#define assert_readable(name) assert_int_equal(access_of(name), FILE_READABLE)
#define assert_writable(name) assert_int_equal(access_of(name), FILE_WRITABLE)

static void the_default_is_the_repository(void **state)
{
    compile("p/sub", NULL, NULL);
    assert_writable("p/file");
    assert_readable("/usr/bin");
    assert_hidden("home/.ssh");
    assert_true(lists(&files->protect, "p/.git/hooks") && lists(&files->protect, "p/sub/.vscode"));
    assert_false(lists(&files->protect, "p/.git") || lists(&files->protect, "p/.git/config"));
    assert_true(lists(&files->git_dirs, "p/.git"));
    assert_int_equal(out.notices.len, 0);

    assert_true(file_write(AT_FDCWD, dirs.state, 0600, out.bytes.data, out.bytes.len));
    scoped_free char *check =
        xasprintf("test sha256:$(sha256sum <state | cut -c-64) = %s", out.policy->digest);
    sh(check);
    struct policy *loaded = policy_load((struct cursor){ out.bytes.data, out.bytes.len }, &err);
    assert_string_equal(loaded->digest, out.policy->digest);
    policy_free(loaded);
}

static void a_plain_directory_can_become_a_repository(void **state)
{
    sh("g init -q home; mkdir home/plain");
    compile("home/plain", NULL, NULL);
    assert_writable("home/plain");
    assert_hidden("home/.git");
    assert_false(lists(&files->protect, "home/plain/.git/hooks"));
    assert_true(lists(&files->protect, "home/plain/HEAD"));
}

static void some_working_directories_are_refused(void **state)
{
    assert_refused("home", NULL, NULL, "workdir_refused");
    assert_refused("", NULL, NULL, "workdir_refused");
    assert_refused("config", NULL, NULL, "workdir_refused");
    assert_refused("gone", NULL, NULL, "workdir_unseen");
    assert_refused("p", NULL, "'workdir_inode': 0", "workdir_unseen");
    assert_refused("p", NULL, "'allow': 'a.test'", "bad_request");
    compile("home", "version: 1", "'command': []");
    assert_hidden("home/.ssh");
}

static void layers_merge_in_order(void **state)
{
    sh("echo '{profile: read-only, limits: {wall_time: 1h}, filesystem_policy: {read_only: "
       "[~/a]}}' >config/policy.yaml");
    compile("p", "filesystem_policy: {read_write: [./sub], deny: [./.env]}", NULL);
    assert_readable("p");
    assert_readable("home/a");
    assert_writable("p/sub");
    assert_hidden("p/.env");
    assert_int_equal(out.policy->wall_time_ms, 3600000);

    compile("p", NULL,
            "'profile': 'workspace-write', 'timeout': '2h', 'publish': ['9:1', '8', '8']");
    assert_writable("p");
    assert_int_equal(out.policy->wall_time_ms, 7200000);
    assert_int_equal(out.policy->published_count, 2);
    assert_int_equal(out.policy->published[1].port, 1);
    assert_refused("p", NULL, "'publish': ['9:1', '9:2']", "policy_invalid");
    assert_refused("p", NULL, "'allow': ['a.test:0']", "policy_invalid");

    compile("p", "filesystem_policy: {include_workdir: false}", NULL);
    assert_hidden("p");
}

static void binaries_are_resolved(void **state)
{
    sh("program real/tool; ln -s real alias");
    compile("p",
            "network_policies: {a: {endpoints: [{host: a.test, port: 1}], binaries: [{path: "
            "@/alias/t*}]}}",
            "'allow': ['[2001:db8::1]:22']");
    struct host host = { HOST_NAME, "a.test" };
    scoped_strv struct strv programs = { 0 };
    strv_add_owned(&programs, expand("@/real/tool"));
    assert_true(network_decide(out.policy->network, &(struct network_query){ &host, 1, &programs })
                    .allowed);
    assert_non_null(strstr(out.bytes.data, "{\"host\":\"2001:db8::1\",\"ports\":[22]}"));
}

static void a_found_policy_only_narrows(void **state)
{
    sh("cat >p/cordon.yaml <<E\n"
       "filesystem_policy: {read_only: [./sub, ./sock, ~/.ssh], read_write: [@/x], deny: "
       "[./sub/.env]}\n"
       "network_policies: {a: {endpoints: [{host: a.test, port: 1}]}}\n"
       "limits: {wall_time: 2h}\nE\necho 'limits: {wall_time: 1h}' >config/policy.yaml");
    compile("p", NULL, NULL);
    assert_readable("p/sub");
    assert_hidden("p/sub/.env");
    assert_hidden("home/.ssh");
    assert_hidden("x");
    assert_true(lists(&files->protect, "p/sock") && !lists(&files->read_only, "p/sock"));
    assert_null(strstr(out.bytes.data, "a.test"));
    assert_int_equal(out.policy->wall_time_ms, 3600000);
    assert_int_equal(out.notices.len, 1);
    assert_non_null(
        strstr(out.notices.items[0], "network_policies, read_only, read_write, wall_time"));

    sh("g init -q p/sub");
    compile("p/sub", NULL, NULL);
    assert_readable("p/sub");
    assert_hidden("p/sub/.env");
    compile("p/sub", "filesystem_policy: {deny: [./sub/key]}", NULL);
    assert_hidden("p/sub/key");
}

static void links_are_resolved_and_listed(void **state)
{
    sh("mkdir data; ln -s ../data home/data; ln -s sub/real p/.env; ln -s loop p/.idea\n"
       "ln -s sub/settings p/.vscode; ln -s ../../sub/hook p/.git/hooks/pre-commit");
    compile("p", "filesystem_policy: {read_only: [~/data], deny: [./.env]}", NULL);
    assert_readable("data");
    assert_true(lists(&files->link_names, "home/data") && lists(&files->link_targets, "data"));
    assert_true(lists(&files->deny, "p/.env") && lists(&files->deny, "p/sub/real"));
    assert_true(lists(&files->protect, "p/.vscode") && lists(&files->protect, "p/sub/settings"));
    assert_true(lists(&files->protect, "p/sub/hook"));
}

static void a_planted_link_widens_nothing(void **state)
{
    sh("ln -s ../home/.ssh p/out; ln -s .git/hooks p/build; ln -s loop p/loop");
    assert_refused("p", "filesystem_policy: {read_write: [./out]}", NULL, "grant_refused");
    assert_refused("p", "filesystem_policy: {read_only: [./out/key]}", NULL, "grant_refused");
    compile("p", "filesystem_policy: {read_only: [./out, ~/.ssh, ./loop]}", NULL);
    assert_readable("home/.ssh");

    compile("p", "filesystem_policy: {read_write: [./build, ./.vscode]}", NULL);
    assert_true(lists(&files->protect, "p/.git/hooks"));
    assert_false(lists(&files->protect, "p/.vscode"));
}

static void some_grants_are_refused(void **state)
{
    assert_refused("p", "filesystem_policy: {read_only: [@/state/run]}", NULL, "grant_refused");
    assert_refused("p", "filesystem_policy: {read_only: [@/docker.sock]}", NULL, "grant_refused");
    assert_refused("p", "filesystem_policy: {read_write: [/]}", NULL, "policy_invalid");
    assert_refused("p", "filesystem_policy: {read_only: [./a], read_write: [@/p/a/]}", NULL,
                   "policy_invalid");
    assert_refused("p", "filesystem_policy: {read_only: [./a/b], deny: [./a]}", NULL,
                   "policy_invalid");
    assert_refused("p", "filesystem_policy: {deny: [.]}", NULL, "policy_invalid");
    assert_refused(
        "p", "{landlock: {compatibility: hard_requirement}, filesystem_policy: {read_only: [./a]}}",
        NULL, "path_missing");

    compile("p", "filesystem_policy: {read_only: [@, /var]}", NULL);
    assert_true(lists(&files->deny, "config") && lists(&files->deny, "state"));
    assert_true(lists(&files->read_only, "/var/tmp") && !lists(&files->read_write, "/var/tmp"));
}

static void git_directories_must_point_back(void **state)
{
    sh("g -C p commit -q --allow-empty -m a; g -C p worktree add -q ../tree\n"
       "g init -q super; g -C super submodule -q add @/p mod\n"
       "mkdir a b c c/g; cp tree/.git a; echo gitdir: @/p/.git >b/.git\n"
       "echo gitdir: g >c/.git; echo @/p/.git >c/g/commondir; echo @/c/.git >c/g/gitdir");
    compile("tree", NULL, NULL);
    assert_writable("p/.git/objects");
    assert_hidden("p/sub");
    assert_true(lists(&files->protect, "tree/.git") && lists(&files->protect, "p/.git/hooks"));
    assert_true(lists(&files->git_dirs, "p/.git/worktrees/tree"));
    compile("tree", NULL, "'profile': 'read-only'");
    assert_readable("p/.git/objects");

    compile("super/mod", NULL, NULL);
    assert_writable("super/.git/modules/mod");
    assert_hidden("super/.git");

    for (const char *name = "abc"; *name; name++) {
        compile((char[]){ *name, '\0' }, NULL, NULL);
        assert_hidden("p/.git");
        assert_int_equal(out.notices.len, 1);
    }
}

static void git_settings_are_followed(void **state)
{
    sh("git config --global user.name 'A \"B\" \\'; git config --global user.email home\n"
       "git config --global includeIf.gitdir:@/p/.path work; git config -f home/work user.email "
       "work\n"
       "git config --global includeIf.gitdir:~/x/.path no; git config -f home/no user.email no\n"
       "git -C p config include.path ../shared; git config -f p/shared core.hooksPath tools/hooks\n"
       "touch p/mine.yaml");
    compile("p", "", NULL);
    assert_non_null(strstr(out.gitconfig,
                           "[user]\n\tname = \"A \\\"B\\\" \\\\\"\n[user]\n\temail = \"work\"\n"));
    assert_true(lists(&files->protect, "p/shared") && lists(&files->protect, "p/tools/hooks"));
    assert_true(lists(&out.policy_files, "p/mine.yaml"));

    sh("git config -f p/shared include.path shared");
    assert_refused("p", NULL, NULL, "git_config_invalid");
}

static void toolchains_on_the_path_are_granted(void **state)
{
    sh("cd home; program .nvm/versions/node/v1/bin/node; program .nvm/versions/node/v2/bin/node\n"
       "program .cargo/bin/cargo; touch .cargo/credentials.toml; mkdir -p ../rustup/toolchains\n"
       "program .local/bin/other; program ../conda/bin/x; mkdir ../conda/conda-meta; touch "
       "../conda/.condarc");
    compile("p", NULL,
            "'host_env': {'RUSTUP_HOME': '@/rustup'}, 'env': ["
            "'PATH=@/home/.nvm/versions/node/v1/bin:@/home/.cargo/bin:@/home/.local/bin:@/conda/"
            "bin:/bin']");
    assert_readable("home/.nvm/versions/node/v1/lib");
    assert_readable("home/.cargo/bin");
    assert_readable("rustup/toolchains");
    assert_readable("conda/bin");
    assert_hidden("home/.nvm/versions/node/v2");
    assert_hidden("home/.cargo/credentials.toml");
    assert_hidden("home/.local/bin/other");
    assert_hidden("conda/.condarc");
    assert_int_equal(out.env.len, 1);
}

static void the_command_brings_its_installation(void **state)
{
    sh("program tool/bin/tool '#!/usr/bin/env -S lang -x'; program lang/bin/lang; program "
       "home/bin/lone\n"
       "program home/bin/other; ln -s @/tool/bin/tool home/bin/tool; touch home/.ssh/key");
    compile("p", NULL, "'command': ['tool'], 'env': ['PATH=@/home/bin:@/lang/bin']");
    assert_readable("tool/share");
    assert_readable("lang/lib");
    assert_true(lists(&files->link_names, "home/bin/tool"));

    compile("p", NULL, "'command': ['lone'], 'env': ['PATH=@/home/bin:@/lang/bin']");
    assert_readable("home/bin/lone");
    assert_hidden("home/bin/other");
    assert_hidden("lang/lib");
    compile("p", NULL, "'command': ['@/home/.ssh/key']");
    assert_hidden("home/.ssh/key");
}

static void the_project_cannot_choose_an_installation(void **state)
{
    sh("program secret/bin/python3; mkdir secret/conda-meta; program p/script "
       "'#!@/secret/bin/python3'\n"
       "ln -s @/secret/bin/python3 p/link; ln -s @/secret/bin p/bin\n"
       "program base/bin/python3.9; program base/lib/python3.9/os.py\n"
       "mkdir -p p/.venv/bin; ln -s @/base/bin/python3.9 p/.venv/bin/python3");
    static const char *const requests[] = {
        "'command': ['./script']",
        "'command': ['./link']",
        "'command': ['python3'], 'env': ['PATH=@/p/bin']",
    };
    for (size_t i = 0; i < ARRAY_LEN(requests); i++) {
        compile("p", NULL, requests[i]);
        assert_hidden("secret/bin/python3");
        assert_readable("base/lib");
    }
    compile("p", NULL, "'command': ['@/secret/bin/python3']");
    assert_readable("secret/bin/python3");
}

static void settings_hold_pins(void **state)
{
    sh("printf 'hosts:\\n  A.Test.: 127.0.0.1\\n  b.test: [\"0::1\", 10.0.0.1]\\n' "
       ">config/node.yaml");
    scoped_json json_t *settings = settings_load(&dirs, "/", &err);
    scoped_buf struct buf text = { 0 };
    json_write(&text, settings);
    assert_string_equal(
        text.data, "{\"hosts\":{\"a.test\":[\"127.0.0.1\"],\"b.test\":[\"::1\",\"10.0.0.1\"]}}");

    sh("echo '  a.test: 10.0.0.2' >>config/node.yaml");
    assert_null(settings_load(&dirs, "/", &err));
    assert_int_equal(err.line, 4);
    sh("echo 'drivers: x' >config/node.yaml");
    assert_null(settings_load(&dirs, "/", &err));
    assert_string_equal(err.code, "policy_invalid");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(the_default_is_the_repository, enter, leave),
        cmocka_unit_test_setup_teardown(a_plain_directory_can_become_a_repository, enter, leave),
        cmocka_unit_test_setup_teardown(some_working_directories_are_refused, enter, leave),
        cmocka_unit_test_setup_teardown(layers_merge_in_order, enter, leave),
        cmocka_unit_test_setup_teardown(binaries_are_resolved, enter, leave),
        cmocka_unit_test_setup_teardown(a_found_policy_only_narrows, enter, leave),
        cmocka_unit_test_setup_teardown(links_are_resolved_and_listed, enter, leave),
        cmocka_unit_test_setup_teardown(a_planted_link_widens_nothing, enter, leave),
        cmocka_unit_test_setup_teardown(some_grants_are_refused, enter, leave),
        cmocka_unit_test_setup_teardown(git_directories_must_point_back, enter, leave),
        cmocka_unit_test_setup_teardown(git_settings_are_followed, enter, leave),
        cmocka_unit_test_setup_teardown(toolchains_on_the_path_are_granted, enter, leave),
        cmocka_unit_test_setup_teardown(the_command_brings_its_installation, enter, leave),
        cmocka_unit_test_setup_teardown(the_project_cannot_choose_an_installation, enter, leave),
        cmocka_unit_test_setup_teardown(settings_hold_pins, enter, leave),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
