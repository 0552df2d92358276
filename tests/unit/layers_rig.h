/* Whole compilations, in a directory of the test's own that holds `home`, the project `p`, and
 * Cordon's `config` and `state`. */
#pragma once

#include "expect.h"

#include <fcntl.h>

#include "base/alloc.h"
#include "base/file.h"
#include "base/path.h"
#include "base/wire.h"
#include "compiler/revise.h"
#include "compiler/trust.h"
#include "policy/action.h"
#include "policy/network.h"

static char *top;
static struct dirs dirs;
static struct compiled out;
static struct error err;

static inline struct cursor view(const char *text)
{
    return (struct cursor){ text, strlen(text) };
}

/* NULL removes the file. */
static inline void put(const char *name, const char *text)
{
    scoped_free char *path = path_join(top, name);
    scoped_free char *dir = path_parent(path);
    assert_true(file_make_dirs(dir, 0755) && file_remove_tree(path));
    assert_true(!text || file_write(AT_FDCWD, path, 0644, text, strlen(text)));
}

static inline int enter(void **state)
{
    char name[] = "/tmp/cordon-layers-XXXXXX";
    assert_non_null(mkdtemp(name));
    top = realpath(name, NULL);
    dirs = (struct dirs){ path_join(top, "config"), path_join(top, "state"),
                          path_join(top, "state/run") };
    put("home/.keep", "");
    put("state/.keep", "");
    put("p/.keep", "");
    return 0;
}

static inline int leave(void **state)
{
    compiled_free(&out);
    dirs_free(&dirs);
    assert_true(file_remove_tree(top));
    free(top);
    return 0;
}

#define IN_A_PROJECT(test) cmocka_unit_test_setup_teardown(test, enter, leave)

/* JSON, with ' for ". */
static inline json_t *json_of(const char *text)
{
    scoped_free char *copy = xstrdup(text);
    for (char *at = copy; (at = strchr(at, '\''));)
        *at = '"';
    json_t *value = json_parse(view(copy), &err);
    assert_non_null(value);
    return value;
}

static inline json_t *policies_of(const char *project)
{
    return json_pack("[{s:s, s:s}]", "file", "/given.yaml", "text", project);
}

/* Any of the layers may be NULL. `flags` is part of a request. */
static inline bool try_layers(const char *workspace, const char *project, const char *agent,
                              const char *flags)
{
    put("config/policy.yaml", workspace);
    put("config/agents/a.yaml", agent);
    scoped_json json_t *request = json_of(flags ?: "{}");
    json_object_set_new(request, "workdir", json_sprintf("%s/p", top));
    json_object_set_new(request, "home", json_sprintf("%s/home", top));
    json_object_set_new(request, "policies", project ? policies_of(project) : NULL);
    json_object_set_new(request, "agent", agent ? json_string("a") : NULL);
    compiled_free(&out);
    return compile_request(request, NULL, &dirs, NULL, &out, &err);
}

static inline void layers(const char *workspace, const char *project, const char *agent)
{
    if (!try_layers(workspace, project, agent, NULL))
        fail_msg("%s: %s", err.code, err.message);
}

static inline struct network_verdict verdict_in(const struct policy *policy, const char *name,
                                                uint16_t port, const char *program, bool approved)
{
    struct host host;
    scoped_strv struct strv programs = { 0 };
    strv_add(&programs, program);
    assert_true(host_parse(view(name), &host, NULL));
    return network_decide(policy->network,
                          &(struct network_query){ &host, port, &programs, approved });
}

static inline enum action_effect effect_of(struct network_verdict verdict)
{
    return verdict.allowed ? ACTION_ALLOW : verdict.ask ? ACTION_ASK : ACTION_DENY;
}

static inline enum action_effect on_host(const char *name, uint16_t port)
{
    return effect_of(verdict_in(out.policy, name, port, "/x/curl", false));
}

static inline struct action_verdict command_in(const struct policy *policy, const char *line)
{
    scoped_strv struct strv argv = { 0 };
    assert_true(command_split(line, &argv, &err));
    scoped_free char *program = path_join("/x", argv.items[0]);
    return policy_decide_command(policy, &(struct command){ program, &argv, "/w" });
}
