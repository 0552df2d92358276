#include "node/members.h"

#include <string.h>

#include "node/api.h"

#define CALLER "command workdir workdir_inode home host_env"
#define PROCESS "env passed_env inherited umask stdio"
#define LAUNCH                                                                                     \
    CALLER " " PROCESS                                                                             \
           " agent_env detach name policies profile agent image driver cpu memory pids timeout "   \
           "allow publish expose providers ssh_agent login worktree_of check format question"
#define PROVIDER "type url hosts variable secret"
#define SELECTION "paths workdir host_env patch peek"

/* A route without a row reads no body, or has a refusal of its own. */
static const struct {
    const char *path, *members;
} bodies[] = {
    { "/v1/sandboxes", LAUNCH },
    { "/v1/sandboxes/*/start", PROCESS " host_env agent_env detach" },
    { "/v1/sandboxes/*/exec", PROCESS " command" },
    { "/v1/sandboxes/*/stop", "grace_ms" },
    { "/v1/sandboxes/*/copy", "direction path name stdio umask" },
    { "/v1/sandboxes/*/diff", SELECTION },
    { "/v1/sandboxes/*/apply", SELECTION },
    { "/v1/sandboxes/*/hold", "reason" },
    { "/v1/sandboxes/*/policy", "policies relaunch dry_run" },
    { "/v1/sandboxes/*/allow", "hosts save" },
    { "/v1/sandboxes/*/explain", "question" },
    { "/v1/sandboxes/*/proposals", "host port reason" },
    { "/v1/policy/compile", LAUNCH },
    { "/v1/policy/explain", LAUNCH },
    { "/v1/policy/trust", CALLER " file revoke" },
    { "/v1/policy/learn", "sandboxes" },
    { "/v1/agents/plan", LAUNCH },
    { "/v1/delegations", LAUNCH },
    { "/v1/delegations/*", LAUNCH },
    { "/v1/approvals/*/approve", "scope answer dry_run" },
    { "/v1/approvals/*/reject", "reason" },
    { "/v1/approvals/*/flag", "reason" },
    { "/v1/approvals/*/escalate", "reason" },
    { "/v1/providers/*", PROVIDER },
    { "/v1/providers/*/check", PROVIDER },
    { "/v1/workspace/hold", "reason" },
    { "/v1/setup/reset", "workdir" },
    { "/v1/identities", "name ttl audience" },
    { "/v1/tokens", "name role ttl" },
    { "/v1/listener", "port" },
    { "/v1/console", "port ttl" },
};

static bool has_word(const char *words, const char *word)
{
    size_t wanted = strlen(word);
    for (size_t len; *words; words += len + (words[len] == ' ')) {
        len = strcspn(words, " ");
        if (len == wanted && memcmp(words, word, len) == 0)
            return true;
    }
    return false;
}

bool members_check(const char *path, const json_t *request, struct error *err)
{
    size_t row = 0;
    while (row < ARRAY_LEN(bodies) && !api_path_matches(bodies[row].path, path))
        row++;
    if (row == ARRAY_LEN(bodies))
        return true;
    const char *key;
    const json_t *value;
    json_object_foreach ((json_t *)request, key, value) {
        if (has_word(bodies[row].members, key))
            continue;
        error_set(err, "bad_request", "%s takes no member `%.100s`", bodies[row].path, key);
        return fail_hint(err, "GET /v1/openapi.json lists those that it does");
    }
    return true;
}
