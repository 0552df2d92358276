/* The keys of an agent's `agent:` section. It is checked here, and read where it is used. */
#include "base/text.h"
#include "compiler/agent.h"
#include "compiler/login.h"
#include "compiler/provider_type.h"
#include "compiler/url.h"
#include "policy/provider.h"
#include "policy/schema.h"

enum {
    MAX_ENTRIES = 256, /* of any list or map */
    MAX_FILE_BYTES = 64 << 10,
    MAX_SUFFIX = 64,
};

static bool check_size(const char *key, const struct tree *value, struct error *err)
{
    return value->len / (value->kind == TREE_MAP ? 2 : 1) <= MAX_ENTRIES ||
           fail_at(err, &value->at, "list fewer", "`%s` has more than %d entries", key,
                   MAX_ENTRIES);
}

#define LIST_OF(name, check)                                                                       \
    static bool name(const char *key, const struct tree *value, void *unused, struct error *err)   \
    {                                                                                              \
        return check_size(key, value, err) && schema_list(key, value, check, NULL, err);           \
    }

#define MAP_OF(name, check)                                                                        \
    static bool name(const char *key, const struct tree *value, void *unused, struct error *err)   \
    {                                                                                              \
        return check_size(key, value, err) && schema_entries(key, value, check, NULL, err);        \
    }

static bool need(const struct tree *map, const char *key, struct error *err)
{
    const struct tree *value = tree_find(map, key);
    return (value && (value->kind == TREE_TEXT || value->len > 0)) ||
           fail_at(err, &map->at, "docs/agents.md has an example", "`%s` is missing here", key);
}

static bool check_word(const char *key, const struct tree *value, void *unused, struct error *err)
{
    return schema_text(key, value, err);
}

static bool check_variable(const char *key, const struct tree *value, void *unused,
                           struct error *err)
{
    return variable_check_name(key, value, err);
}

/* With `in_home`, only beneath `~/`. */
static bool check_place(const char *key, const struct tree *value, bool in_home, struct error *err)
{
    if (!schema_path(key, value, err))
        return false;
    const char *path = value->text, *rest = text_after(path, "~/");
    if (!rest && !in_home)
        rest = text_after(path, "/");
    return (rest && rest[strspn(rest, "./")] && !strchr(path, '*')) ||
           fail_at(err, &value->at, in_home ? "start it with `~/`" : "start it with `/` or `~/`",
                   "`%s` cannot have the path `%.200s`", key, path);
}

static bool check_home_path(const char *key, const struct tree *value, void *unused,
                            struct error *err)
{
    return check_place(key, value, true, err);
}

static bool check_carried(const char *key, const struct tree *value, void *unused,
                          struct error *err)
{
    if (!schema_text(key, value, err))
        return false;
    size_t len = strlen(value->text) - (text_ends_with(value->text, "/*") ? strlen("/*") : 0);
    scoped_free char *directory = xstrndup(value->text, len);
    return check_place(key, &(struct tree){ TREE_TEXT, value->at, directory }, true, err);
}

static bool check_path(const char *key, const struct tree *value, void *unused, struct error *err)
{
    return check_place(key, value, false, err);
}

static bool check_content(const struct tree *name, const struct tree *value, struct error *err)
{
    return schema_text(name->text, value, err) &&
           (strlen(value->text) <= MAX_FILE_BYTES ||
            fail_at(err, &value->at, "keep it in a file of its own, and list that in `read_only`",
                    "this is longer than %d KiB", MAX_FILE_BYTES >> 10));
}

static bool check_setting(const struct tree *name, const struct tree *value, void *unused,
                          struct error *err)
{
    return variable_check_name("env", name, err) && check_content(name, value, err);
}

static bool check_file(const struct tree *name, const struct tree *value, void *unused,
                       struct error *err)
{
    return check_place("files", name, false, err) && check_content(name, value, err);
}

static bool check_seed(const struct tree *name, const struct tree *value, void *unused,
                       struct error *err)
{
    return check_place("seed", name, true, err) && check_content(name, value, err);
}

static bool check_drop(const struct tree *name, const struct tree *value, void *unused,
                       struct error *err)
{
    return check_place("drop", name, true, err) && check_content(name, value, err);
}

static bool check_program(const struct tree *name, const struct tree *value, void *unused,
                          struct error *err)
{
    return check_place("programs", name, false, err) && provider_check_name("programs", value, err);
}

LIST_OF(check_words, check_word)
LIST_OF(check_variables, check_variable)
LIST_OF(check_carry, check_carried)
LIST_OF(check_home_paths, check_home_path)
LIST_OF(check_login_names, login_check_name)
LIST_OF(check_login_hosts, login_check_host)
MAP_OF(check_env, check_setting)
MAP_OF(check_files, check_file)
MAP_OF(check_programs, check_program)
MAP_OF(check_seeds, check_seed)
MAP_OF(check_drops, check_drop)

static bool check_filter(const struct tree *name, const struct tree *value, void *unused,
                         struct error *err)
{
    static const struct schema_key keys[] = { { "keep", check_words },
                                              { "to", check_path },
                                              { 0 } };
    if (!check_place("settings", name, true, err))
        return false;
    if (!text_ends_with(name->text, ".json") && !text_ends_with(name->text, ".toml"))
        return fail_at(err, &name->at, "list a file that holds no secret under `carry`",
                       "`settings` reads only .json and .toml files");
    return schema_map(name->text, value, keys, NULL, err) && need(value, "keep", err);
}

static bool check_url(const char *key, const struct tree *value, void *unused, struct error *err)
{
    struct url url;
    const char *why;
    return schema_text(key, value, err) &&
           (url_parse(value->text, &url, &why) ||
            fail_at(err, &value->at, "write a URL such as https://api.example.com/v1",
                    "`%s` cannot be used: it %s", key, why));
}

static bool check_request(const char *key, const struct tree *value, void *unused,
                          struct error *err)
{
    if (!schema_visible(key, value, err))
        return false;
    size_t method = strspn(value->text, "ABCDEFGHIJKLMNOPQRSTUVWXYZ");
    return (method > 0 && text_after(value->text + method, " /")) ||
           fail_at(err, &value->at, "write a method and a path, as in `POST /v1/messages`",
                   "`%.200s` is not a request", value->text);
}

static bool check_suffix(const char *key, const struct tree *value, void *unused, struct error *err)
{
    return schema_text(key, value, err) &&
           ((variable_name_is_valid(value->text) && strlen(value->text) <= MAX_SUFFIX) ||
            fail_at(err, &value->at, "use up to 64 letters, digits and `_`",
                    "a placeholder cannot end in `%.200s`", value->text));
}

LIST_OF(check_requests, check_request)

static bool check_model(const struct tree *name, const struct tree *value, void *unused,
                        struct error *err)
{
    static const struct schema_key keys[] = {
        { "key", check_variables },     { "as", check_variable },
        { "url", check_url },           { "url_variable", check_variable },
        { "requests", check_requests }, { "env", check_env },
        { "files", check_files },       { 0 },
    };
    return provider_check_name("models", name, err) &&
           schema_map(name->text, value, keys, NULL, err) && need(value, "key", err) &&
           need(value, "url", err) && need(value, "requests", err);
}

MAP_OF(check_filters, check_filter)
MAP_OF(check_models, check_model)

static bool check_login(const char *key, const struct tree *value, void *unused, struct error *err)
{
    static const struct schema_key keys[] = {
        { "file", login_check_name },
        { "beside", check_login_names },
        { "link", check_home_path },
        { "hosts", check_login_hosts },
        { "take_turns", login_check_host },
        { "env", check_env },
        { "files", check_files },
        { "sign_in", schema_label },
        { 0 },
    };
    return schema_map(key, value, keys, NULL, err) && need(value, "file", err) &&
           need(value, "hosts", err);
}

bool agent_check_section(const struct tree *section, struct error *err)
{
    static const struct schema_key keys[] = {
        { "description", schema_label },
        { "arguments", check_words },
        { "env", check_env },
        { "files", check_files },
        { "programs", check_programs },
        { "seed", check_seeds },
        { "drop", check_drops },
        { "carry", check_carry },
        { "settings", check_filters },
        { "leave_out", check_home_paths },
        { "models", check_models },
        { "placeholder_suffix", check_suffix },
        { "keyless_arguments", check_words },
        { "keyless_variables", check_variables },
        { "hook_cache", check_home_path },
        { "login", check_login },
        { 0 },
    };
    return schema_map("agent", section, keys, NULL, err);
}
