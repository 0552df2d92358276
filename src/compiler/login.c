#include "compiler/login.h"

#include <limits.h>
#include <sys/stat.h>

#include "base/dirs.h"
#include "base/path.h"
#include "base/text.h"
#include "compiler/agent.h"
#include "policy/network.h"
#include "sandbox/lent.h"

enum {
    HTTPS_PORT = 443,
};

/* The section */

bool login_check_name(const char *key, const struct tree *value, void *unused, struct error *err)
{
    if (!schema_text(key, value, err))
        return false;
    const char *name = value->text,
               *chars = strcmp(key, "file") == 0 ? PLAIN_NAME_CHARS : PLAIN_NAME_CHARS "*";
    return (!name[strspn(name, chars)] && name[strspn(name, ".*")] && strlen(name) <= NAME_MAX) ||
           fail_at(err, &value->at, "write a file's name, without a directory",
                   "`%s` cannot have `%.200s`", key, name);
}

static bool parse_name(const char *text, struct host *ret)
{
    return host_parse(cursor_of(text), ret, NULL) && ret->kind == HOST_NAME;
}

bool login_check_host(const char *key, const struct tree *value, void *unused, struct error *err)
{
    struct host host;
    return schema_text(key, value, err) &&
           (parse_name(value->text, &host) ||
            fail_at(err, &value->at, "write a host's name, without a port or a wildcard",
                    "`%s` cannot have `%.200s`", key, value->text));
}

/* A launch */

static bool check_request(struct compilation *c, const struct tree *section, const char *account)
{
    if (!section) {
        error_set(c->err, "login_unsupported", "--login is for an agent, and %s has no `login`",
                  c->agent ? c->agent->name : "this command");
        return fail_hint(c->err, "run claude or codex, or name one with --agent");
    }
    if (!dirs_login_name_is_valid(account)) {
        error_set(c->err, "name_invalid", "'%.100s' cannot name an account", account);
        return fail_hint(c->err, "use up to 63 letters, digits, '-', '_', '.' and '@'");
    }
    const char *by = c->merged.locked_by[SECTION_FILES];
    return !by || layer_refuse_locked(by, SECTION_FILES, &(struct origin){ 0 }, "--login", c->err);
}

static json_t *texts_of(const struct tree *list)
{
    json_t *texts = json_array();
    tree_foreach_item (item, list)
        json_array_append_new(texts, json_string(item->text));
    return texts;
}

static void tell(struct compilation *c, const struct tree *section, const json_t *login)
{
    struct stat st;
    const struct tree *how = tree_find(section, "sign_in");
    const char *account = json_get_string(login, "account");
    scoped_free char *file = xasprintf("%s/%s/%s", c->dirs->state, json_get_string(login, "store"),
                                       json_get_string(login, "file"));
    caller_notice(c, "the workload can read the token of the login %s/%s", c->agent->name, account);
    if (lstat(file, &st) < 0)
        caller_notice(c, "nobody has signed in to it yet%s%s", how && how->text ? ": " : "",
                      how && how->text ? how->text : "");
}

bool login_apply(struct compilation *c)
{
    const json_t *given = json_object_get(c->request, "login");
    if (!given || json_is_null(given))
        return true;
    const char *account = json_string_value(given) ?: "";
    const struct tree *section = c->agent ? tree_find(c->agent->section, "login") : NULL;
    if (!check_request(c, section, account))
        return false;

    const struct tree *link = tree_find(section, "link");
    json_t *login = json_pack("{s:s, s:o, s:s, s:o, s:o}", "account", account, "store",
                              json_sprintf(STATE_LOGINS "/%s/%s", c->agent->name, account), "file",
                              tree_find(section, "file")->text, "beside",
                              texts_of(tree_find(section, "beside")), "hosts",
                              texts_of(tree_find(section, "hosts")));
    if (link) {
        scoped_free char *place =
            path_clean(c->files.home, link->text + strspn(link->text + 1, "/") + 1);
        json_object_set_new(login, "link", json_string(place));
    }
    struct host refresher;
    const struct tree *turns = tree_find(section, "take_turns");
    if (turns && parse_name(turns->text, &refresher))
        json_object_set_new(login, "take_turns", json_string(refresher.name));
    json_object_set_new(c->agent->document, "login", login);
    json_object_set_new(c->agent->words, "login", json_string(LENT_LOGIN));
    agent_furnish(c, section);
    tell(c, section, login);
    return login_allow_hosts(c);
}

bool login_allow_hosts(struct compilation *c)
{
    const json_t *login = c->agent ? json_object_get(c->agent->document, "login") : NULL, *host;
    if (!login)
        return true;
    size_t i;
    json_t *endpoints = json_array();
    json_array_foreach (json_object_get(login, "hosts"), i, host) {
        struct host parsed;
        if (parse_name(json_string_value(host), &parsed))
            json_array_append_new(endpoints, json_pack("{s:s, s:[i], s:s}", "host", parsed.name,
                                                       "ports", HTTPS_PORT, "tls", "skip"));
    }
    scoped(layer_free) struct layer layer = {
        .name = LAYER_AGENT, .rules = json_pack("{s:{s:o}}", LOGIN_RULE, "endpoints", endpoints)
    };
    return sources_add_layer(c, &layer);
}

/* What any one program's connection would meet counts, so every rule is taken as for all. */
static struct policy *for_any_program(const json_t *document, struct error *err)
{
    const char *id;
    json_t *rule;
    scoped_json json_t *copy = json_deep_copy(document);
    json_object_foreach (json_object_get(copy, "network_policies"), id, rule)
        json_object_del(rule, "binaries");
    return policy_from_document(copy, (struct cursor){ "", 0 }, err);
}

bool login_check_tunnels(const json_t *document, struct error *err)
{
    const json_t *login = json_object_get(json_object_get(document, "agent"), "login"), *name;
    if (!login)
        return true;
    struct policy *policy = for_any_program(document, err);
    if (!policy)
        return false;
    size_t i;
    const char *inspected = NULL;
    json_array_foreach (json_object_get(login, "hosts"), i, name) {
        struct host host;
        struct network_query query = { &host, HTTPS_PORT, &(struct strv){ 0 }, .approved = true };
        if (parse_name(json_string_value(name), &host) &&
            network_decide(policy->network, &query).inspected)
            inspected = json_string_value(name);
    }
    policy_free(policy);
    if (!inspected)
        return true;
    error_set(err, "login_conflict",
              "the policy has requests to %s read, and they would carry the login's token",
              inspected);
    return fail_hint(err, "take out the provider or the request rules for that host, or --login");
}
