/* How an agent gets to its models. For each of the section's `models`, the key comes from the first
 * of these that has it, and agent->models records which as {ID: {source, ...}}:
 *
 *     "provider"  one that is attached
 *     "passed"    --env, so the sandbox has the real key
 *     "lent"      the caller's environment, in the request's `agent_env`. It becomes the provider
 *                 env.VARIABLE, whose definition is recorded without the key.
 *
 * The record is among a sandbox's inputs, so that no revision can send a lent key elsewhere. */
#include "base/text.h"
#include "base/wipe.h"
#include "compiler/agent.h"
#include "compiler/secrets.h"
#include "compiler/url.h"
#include "credential/placeholder.h"
#include "policy/network.h"

enum {
    LONGEST_MARK = 36, /* in a placeholder */
};

static const char *text_of(const struct tree *map, const char *key)
{
    const struct tree *value = tree_find(map, key);
    return value ? value->text : NULL;
}

static const char *value_in(const char *entry, const char *variable)
{
    const char *rest = entry && variable ? text_after(entry, variable) : NULL;
    return rest ? text_after(rest, "=") : NULL;
}

/* What --env gives the variable, or NULL. */
static const char *given_by_flag(const struct compilation *c, const char *variable)
{
    static const char *const members[] = { "env", "passed_env" };
    const char *found = NULL;
    for (size_t m = 0; m < ARRAY_LEN(members); m++) {
        size_t i;
        const json_t *entry;
        json_array_foreach (json_object_get(c->request, members[m]), i, entry)
            found = value_in(json_string_value(entry), variable) ?: found;
    }
    return found;
}

static const char *given_by_compiler(const struct compilation *c, const char *variable)
{
    const char *found = NULL;
    strv_foreach (entry, &c->out->env)
        found = value_in(entry, variable) ?: found;
    return found;
}

const char *agent_caller_variable(const json_t *request, const char *variable)
{
    const char *value =
        variable ? json_get_string(json_object_get(request, "agent_env"), variable) : NULL;
    return value && value[strspn(value, " \t\r\n")] ? value : NULL;
}

bool agent_read_url(const char *variable, const char *text, struct url *ret, struct error *err)
{
    text += strspn(text, " \t\r\n");
    size_t len = strlen(text);
    while (len > 0 && strchr(" \t\r\n", text[len - 1]))
        len--;
    scoped_wiped char *trimmed = xstrndup(text, len);
    const char *why = "holds a user or a password";
    if (url_parse(trimmed, ret, &why) && !ret->had_credentials)
        return true;
    error_set(err, "gateway_invalid", "%s cannot be used: it %s", variable, why);
    return fail_hint(err, "set it to a URL such as https://llm.example.com, or unset it");
}

/* Where the key comes from */

static bool is_key(const struct tree *model, const json_t *secret)
{
    size_t i;
    const json_t *variable;
    json_array_foreach (json_object_get(secret, "variables"), i, variable)
        tree_foreach_item (key, tree_find(model, "key"))
            if (strcmp(key->text, json_string_value(variable)) == 0)
                return true;
    return false;
}

static const json_t *attached_provider(const struct compilation *c, const struct tree *model)
{
    size_t i;
    const char *name;
    const json_t *unused, *secret;
    json_object_foreach (c->merged.providers, name, unused) {
        const json_t *provider = json_object_get(c->providers, name);
        json_array_foreach (json_object_get(provider, "secrets"), i, secret)
            if (is_key(model, secret))
                return provider;
    }
    return NULL;
}

/* A provider type with the model's requests, beneath the path of `url`. JSON is YAML. */
static json_t *write_type(const struct tree *model, const char *variable, const struct url *url)
{
    json_t *rules = json_array();
    tree_foreach_item (request, tree_find(model, "requests")) {
        size_t method = strcspn(request->text, " ");
        json_array_append_new(rules,
                              json_pack("{s:{s:s%, s:s+}}", "allow", "method", request->text,
                                        method, "path", url->path, request->text + method + 1));
    }
    scoped_json json_t *type =
        json_pack("{s:[{s:[s]}], s:[{s:s, s:i, s:s, s:s, s:o}]}", "secrets", "variables", variable,
                  "endpoints", "host", url->host.name, "port", url->port, "protocol", "rest",
                  "enforcement", "enforce", "rules", rules);
    scoped_buf struct buf text = { 0 };
    json_write(&text, type);
    return json_string(text.data);
}

static bool check_unexposed(struct compilation *c, const char *variable, const char *key)
{
    static const char *const members[] = { "command", "env", "passed_env" };
    for (size_t m = 0; m < ARRAY_LEN(members); m++) {
        size_t i;
        const json_t *item;
        json_array_foreach (json_object_get(c->request, members[m]), i, item) {
            scoped_wiped char *word = json_to_bytes(item);
            if (!word || !strstr(word, key))
                continue;
            error_set(c->err, "secret_exposed", "%s holds the real value of %s",
                      m == 0 ? "the command" : "an --env", variable);
            return fail_hint(c->err, "leave it out: the sandbox gets a placeholder for it");
        }
    }
    return true;
}

json_t *agent_read_key(const json_t *request, const char *variable, struct error *err)
{
    const char *text = agent_caller_variable(request, variable);
    if (!text) {
        error_set(err, "key_missing", "%s is not set, and Cordon does not store it", variable);
        error_set_hint(err, "export it, and try again");
        return NULL;
    }
    scoped_json json_t *secrets = json_pack("[{s:[s]}]", "variables", variable);
    struct error fault;
    if (secrets_read(secrets, cursor_of(text), &fault))
        return json_incref(json_object_get(json_array_get(secrets, 0), "value"));
    error_set(err, fault.code, "%s cannot be used: %s", variable, fault.message);
    error_set_hint(err, "correct it; if it is no secret, pass it with --env %s", variable);
    return NULL;
}

static bool lend(struct compilation *c, const struct tree *model, const char *variable,
                 const struct url *url, json_t *record)
{
    const char *url_variable = text_of(model, "url_variable");
    if (!url->secure && url->host.kind != HOST_MACHINE) {
        error_set(c->err, "gateway_invalid", "%s would send %s unencrypted",
                  url_variable ?: "`url`", variable);
        return fail_hint(c->err, "use https; plain HTTP is only for this machine's loopback");
    }
    scoped_json json_t *key = agent_read_key(c->request, variable, c->err);
    if (!key || !check_unexposed(c, variable, json_string_value(key)))
        return false;
    const char *inside = text_of(model, "as") ?: variable;
    bool from_caller =
        agent_caller_variable(c->request, url_variable) && !given_by_flag(c, url_variable);
    json_object_set_new(record, "lent",
                        json_pack("{s:s, s:s*, s:O*}", "from", variable, "url_from",
                                  given_by_flag(c, url_variable) ? NULL : url_variable, "url",
                                  from_caller ? json_object_get(record, "url") : NULL));
    json_object_set_new(record, "provider",
                        json_pack("{s:s+, s:s, s:o, s:b, s:[{s:[s]}]}", "name", "env.", variable,
                                  "type", "agent", "type_text", write_type(model, inside, url),
                                  "enabled", true, "secrets", "variables", inside));
    return true;
}

/* Leaves `record` empty if there is no key. */
static bool find_key(struct compilation *c, const struct tree *model, json_t *record)
{
    const json_t *provider = attached_provider(c, model);
    const char *passed = NULL, *lent = NULL, *url_variable = text_of(model, "url_variable");
    const char *url_text = given_by_flag(c, url_variable);
    tree_foreach_item (key, tree_find(model, "key")) {
        passed = passed ?: given_by_flag(c, key->text) ? key->text : NULL;
        lent = lent ?: agent_caller_variable(c->request, key->text) ? key->text : NULL;
    }
    if (!provider && !passed && !lent)
        return true;
    json_object_set_new(record, "source",
                        json_string(provider ? "provider"
                                    : passed ? "passed"
                                             : "lent"));
    json_object_set_new(record, "variable",
                        passed && !provider ? json_string(passed) : json_null());
    if (!provider)
        url_text = url_text ?: agent_caller_variable(c->request, url_variable);
    struct url url;
    if (!agent_read_url(url_variable, url_text ?: text_of(model, "url"), &url, c->err))
        return false;
    scoped_free char *normal = url_format(&url);
    if (url_text)
        json_object_set_new(record, "url", json_string(normal));
    /* The person has said where it is, in a way that this file cannot judge. */
    bool elsewhere = (provider || passed) && given_by_flag(c, url_variable);
    if (elsewhere || (json_array_size(json_object_get(provider, "hosts")) > 0 &&
                      !json_object_get(provider, "url")))
        json_object_set_new(record, "unchecked", json_true());
    return provider || passed || lend(c, model, lent, &url, record);
}

static void attach_lent(struct compilation *c, const json_t *record)
{
    struct error unused;
    json_t *provider = json_deep_copy(json_object_get(record, "provider"));
    const char *name = json_get_string(provider, "name");
    const char *from = json_get_string(json_object_get(record, "lent"), "from");
    /* It only gives the placeholder its shape, and a revision has one already. */
    json_object_set_new(json_array_get(json_object_get(provider, "secrets"), 0), "value",
                        agent_read_key(c->request, from, &unused) ?: json_string(""));
    if (!c->agent->providers)
        c->providers = c->agent->providers = json_copy((json_t *)c->providers) ?: json_object();
    c->merged.providers = c->merged.providers ?: json_object();
    json_object_set_new(c->merged.providers, name, json_object());
    json_object_set_new(c->agent->providers, name, provider);
}

static const char *argument(const struct compilation *c, size_t i)
{
    return json_string_value(json_array_get(json_object_get(c->request, "command"), i));
}

static bool is_keyless(const struct compilation *c, const char *word)
{
    tree_foreach_item (listed, tree_find(c->agent->section, "keyless_arguments"))
        if (strcmp(word, listed->text) == 0)
            return true;
    return false;
}

/* `claude --version` is lent no key, so a faulty one cannot stop it. */
static bool takes_key(const struct compilation *c)
{
    const char *first = argument(c, 1) ?: "";
    return !c->agent->signed_in &&
           !(c->agent->is_command && first[0] == '-' && is_keyless(c, first));
}

bool agent_models(struct compilation *c)
{
    struct agent *agent = c->agent;
    if (!agent || !agent->section)
        return true;
    agent->models = json_incref(json_object_get(c->previous, "models")) ?: json_object();
    tree_foreach_entry (id, model, tree_find(agent->section, "models")) {
        scoped_json json_t *record = json_object();
        if (!c->previous && takes_key(c) && !find_key(c, model, record))
            return false;
        if (json_object_size(record) > 0)
            json_object_set(agent->models, id->text, record);
    }
    const char *id;
    const json_t *record;
    json_object_foreach (agent->models, id, record)
        if (json_object_get(record, "provider"))
            attach_lent(c, record);
    return true;
}

char *agent_shape_placeholder(const struct compilation *c, const json_t *secret, char *placeholder)
{
    const struct tree *section = c->agent ? c->agent->section : NULL;
    const char *suffix = text_of(section, "placeholder_suffix");
    tree_foreach_entry (id, model, suffix ? tree_find(section, "models") : NULL) {
        if (!is_key(model, secret))
            continue;
        scoped_free char *plain = placeholder;
        size_t len = strlen(plain);
        size_t marked = (size_t)(placeholder_find_mark((struct cursor){ plain, len }) - plain);
        bool has_room = len >= marked + LONGEST_MARK + strlen(suffix);
        return xasprintf("%.*s%s", (int)(has_room ? len - strlen(suffix) : len), plain, suffix);
    }
    return placeholder;
}

/* Once the providers are attached */

static void set_variable(struct compilation *c, const char *variable, const char *value)
{
    if (variable && value && !given_by_compiler(c, variable))
        strv_add_owned(&c->out->env, xasprintf("%s=%s", variable, value));
}

void agent_point_at_models(struct compilation *c)
{
    const struct tree *models = tree_find(c->agent->section, "models");
    tree_foreach_entry (id, model, models) {
        const json_t *record = json_object_get(c->agent->models, id->text);
        const char *url_variable = text_of(model, "url_variable");
        const char *url = json_get_string(record, "url");
        set_variable(c, url_variable, url);
        url = url ?: given_by_compiler(c, url_variable) ?: text_of(model, "url");
        scoped_free char *word = xasprintf("%s.url", id->text);
        json_object_set_new(c->agent->words, word, json_string(url));
        tree_foreach_item (key, tree_find(model, "key"))
            set_variable(c, text_of(model, "as"), given_by_compiler(c, key->text));
    }
    const char *id;
    const json_t *record;
    json_object_foreach (c->agent->models, id, record) {
        const char *name = json_get_string(json_object_get(record, "provider"), "name");
        if (name)
            json_object_set(json_object_get(c->out->providers, name), "lent",
                            json_object_get(record, "lent"));
    }
}

void agent_furnish_models(struct compilation *c)
{
    tree_foreach_entry (id, model, tree_find(c->agent->section, "models")) {
        const json_t *record = json_object_get(c->agent->models, id->text);
        const char *passed = json_get_string(record, "variable"), *inside = text_of(model, "as");
        if (record && (!passed || !inside || strcmp(passed, inside) == 0))
            agent_furnish(c, model);
    }
}

/* Once there is a policy. The agents would retry in silence for minutes. */

/* A subcommand counts only in first place, and an option anywhere before `--`. */
bool agent_is_only_asked(const struct compilation *c)
{
    const char *word;
    for (size_t i = 1; (word = argument(c, i)) && strcmp(word, "--") != 0; i++)
        if ((i == 1 || word[0] == '-') && is_keyless(c, word))
            return true;
    return false;
}

static bool needs_model(const struct compilation *c)
{
    const struct tree *section = c->agent->section;
    tree_foreach_item (variable, tree_find(section, "keyless_variables"))
        if (given_by_flag(c, variable->text) || given_by_compiler(c, variable->text))
            return false;
    return !c->agent->signed_in && !agent_is_only_asked(c) && tree_find(section, "models");
}

static void describe_missing_key(const struct compilation *c, struct error *ret)
{
    scoped_buf struct buf keys = { 0 };
    tree_foreach_entry (id, model, tree_find(c->agent->section, "models"))
        tree_foreach_item (key, tree_find(model, "key"))
            buf_printf(&keys, "%s%s", keys.len ? " or " : "", key->text);
    error_set(ret, "key_missing", "%s has no key: you have not set %s", c->agent->name,
              keys.data ?: "one");
    error_set_hint(ret, "export one, or attach a stored one with --provider NAME%s",
                   tree_find(c->agent->section, "login") ? ", or use your subscription with --login"
                                                         : "");
}

static bool check_reachable(const struct compilation *c, const char *id, struct error *err)
{
    const struct policy *policy = c->out->policy;
    scoped_free char *word = xasprintf("%s.url", id);
    const char *why;
    struct url url;
    if (!url_parse(json_get_string(c->agent->words, word), &url, &why))
        return true;
    struct network_query query = { &url.host, url.port, &(struct strv){ 0 }, .approved = true };
    struct network_verdict verdict = network_decide(policy->network, &query);
    const char *locked_by = c->merged.locked_by[SECTION_NETWORK];
    /* Which program will connect is not known here, so a rule for any of them will do. */
    if (verdict.allowed || verdict.reason == NETWORK_NO_PROGRAM)
        return true;
    error_set(err, "model_refused", "the policy keeps %s from its model at %s:%u", c->agent->name,
              url.host.name, url.port);
    if (verdict.reason == NETWORK_DENY_RULE)
        return fail_hint(err, "change the %s layer's rule `%s`, which denies it",
                         policy_rule_layer(policy, verdict.rule), verdict.rule);
    if (locked_by)
        return fail_hint(err, "the %s layer has locked the network: allow the host there",
                         locked_by);
    return fail_hint(err, "add --allow %s:%u", url.host.name, url.port);
}

void agent_check_models(struct compilation *c)
{
    if (!c->agent || !c->agent->section || c->previous || !needs_model(c))
        return;
    struct error fault;
    const char *id;
    const json_t *record;
    bool usable = false;
    json_object_foreach (c->agent->models, id, record) {
        if (json_get_bool(record, "unchecked") || check_reachable(c, id, &fault))
            usable = true;
        else
            caller_notice(c, "%s; %s", fault.message, fault.hint);
    }
    if (json_object_size(c->agent->models) == 0) {
        describe_missing_key(c, &fault);
        caller_notice(c, "%s", fault.message);
    }
    if (!usable && c->agent->is_command)
        c->out->obstacle = json_from_error(&fault);
}
