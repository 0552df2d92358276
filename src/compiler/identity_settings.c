#include "compiler/identity_settings.h"

#include <sys/param.h>

#include "base/alloc.h"
#include "base/path.h"
#include "base/text.h"
#include "credential/encode.h"
#include "identity/keys.h"
#include "policy/duration.h"
#include "policy/host.h"
#include "policy/schema.h"

enum {
    MINUTE = 60,
    HOUR = 60 * MINUTE,
    DAY = 24 * HOUR,
    MIN_LIFETIME = 2, /* certificates count whole seconds, and are renewed half way */
    MAX_PREFIX = 1024,
    MAX_NAMES = 64,
    MAX_DOMAINS = 32,
};

static const struct {
    const char *name;
    json_int_t seconds;
} lifetimes[] = {
    { "authority", 120 * (json_int_t)DAY },
    { "sandbox", DAY },
    { "client", HOUR },
    { "token", 5 * (json_int_t)MINUTE },
};

static bool read_prefix(const char *key, const struct tree *value, void *section, struct error *err)
{
    if (!schema_text(key, value, err))
        return false;
    struct spiffe_id id;
    struct cursor text = cursor_of(value->text);
    text.len -= text_ends_with(value->text, "/");
    const char *why = "is longer than 1024 bytes";
    if (text.len > MAX_PREFIX || !id_parse(text, &id, &why))
        return fail_at(err, &value->at, "write it like " ID_DEFAULT_PREFIX,
                       "`%.300s` cannot begin a SPIFFE ID: it %s", value->text, why);
    scoped_free char *prefix = xasprintf("%.*s/", (int)text.len, text.data);
    if (text_after(prefix + strlen(ID_SCHEME) + id.domain.len, ID_CLIENT_PATH))
        return fail_at(err, &value->at, "begin the path with another word",
                       "IDs under " ID_CLIENT_PATH " are for outside clients");
    json_object_set_new(section, key, json_string(prefix));
    return true;
}

static bool read_name(const char *key, const struct tree *value, void *names, struct error *err)
{
    struct host host;
    const char *why;
    if (!schema_text(key, value, err))
        return false;
    if (!host_parse(cursor_of(value->text), &host, &why))
        return fail_at(err, &value->at, "write one exact name or address, with no port",
                       "`%.300s` cannot go in a certificate: it %s", value->text, why);
    if (json_array_size(names) == MAX_NAMES)
        return fail_at(err, &value->at, "list fewer", "there are more than %d names", MAX_NAMES);
    json_array_append_new(names, json_string(host.name));
    return true;
}

static bool read_names(const char *key, const struct tree *value, void *section, struct error *err)
{
    json_t *names = json_object_get(section, key);
    return value->kind == TREE_TEXT ? read_name(key, value, names, err)
                                    : schema_list(key, value, read_name, names, err);
}

static bool read_lifetime(const char *key, const struct tree *value, void *all, struct error *err)
{
    uint64_t ms;
    unsigned least = MIN_LIFETIME * (strcmp(key, "authority") == 0 ? KEYS_OVERLAPS : 1);
    if (!schema_text(key, value, err))
        return false;
    if (!duration_parse(value->text, &ms) || ms / 1000 < least)
        return fail_at(err, &value->at, "write a time such as 10m, 12h or 90d",
                       "`%s` must be from %u seconds to 365 days", key, least);
    json_object_set_new(all, key, json_integer((json_int_t)(ms / 1000)));
    return true;
}

static bool read_lifetimes(const char *key, const struct tree *value, void *section,
                           struct error *err)
{
    struct schema_key keys[ARRAY_LEN(lifetimes) + 1] = { 0 };
    for (size_t i = 0; i < ARRAY_LEN(lifetimes); i++)
        keys[i] = (struct schema_key){ lifetimes[i].name, read_lifetime };
    return schema_map(key, value, keys, json_object_get(section, key), err);
}

static bool read_domain(const struct tree *name, const struct tree *value, void *domains,
                        struct error *err)
{
    const char *why, *domain = text_after(name->text, ID_SCHEME) ?: name->text;
    if (!id_check_domain(cursor_of(domain), &why))
        return fail_at(err, &name->at, "write `TRUST_DOMAIN: FILE`, as in `example.org: org.json`",
                       "`%.300s` cannot be federated: it %s", name->text, why);
    if (json_object_get(domains, domain))
        return fail_at(err, &name->at, "give it one file", "`%s` is listed twice", domain);
    if (json_object_size(domains) == MAX_DOMAINS)
        return fail_at(err, &name->at, "list fewer", "more than %d are federated", MAX_DOMAINS);
    if (!schema_text(domain, value, err))
        return false;
    if (!value->text[0] || value->text[0] == '~' || strstr(value->text, "://") ||
        strchr(value->text, '\n'))
        return fail_at(err, &value->at, "write an absolute path, or one from node.yaml's folder",
                       "the bundle of %s must be a file's path, without `~`", domain);
    scoped_free char *config = path_parent(value->at.file);
    scoped_free char *path = path_join(config, value->text);
    json_object_set_new(domains, domain, json_string_nocheck(path));
    return true;
}

static bool read_federate(const char *key, const struct tree *value, void *section,
                          struct error *err)
{
    return schema_entries(key, value, read_domain, json_object_get(section, key), err);
}

/* A default gives way to a short-lived authority. What was written does not. */
static bool settle_lifetimes(json_t *all, const struct tree *written, struct error *err)
{
    json_int_t most = INT64_MAX;
    for (size_t i = 0; i < ARRAY_LEN(lifetimes); i++) {
        const char *name = lifetimes[i].name;
        json_int_t seconds = json_get_integer(all, name) ?: MIN(lifetimes[i].seconds, most);
        if (seconds > most)
            return fail_at(err, &tree_find(written, name)->at, "shorten it, or prolong `authority`",
                           "`%s` may be at most a quarter of the authority's lifetime", name);
        json_object_set_new(all, name, json_integer(seconds));
        most = i == 0 ? seconds / KEYS_OVERLAPS : most;
    }
    return true;
}

static bool check_own_domain(const json_t *section, const struct tree *value, struct error *err)
{
    scoped_free char *own = id_domain(json_get_string(section, "prefix"));
    return !json_object_get(json_object_get(section, "federate"), own) ||
           fail_at(err, &tree_find(value, "federate")->at,
                   "give this node another trust domain, in identity.prefix",
                   "%s is this node's own trust domain, for which nobody else may speak", own);
}

json_t *identity_settings_read(const struct tree *value, struct error *err)
{
    static const struct schema_key keys[] = {
        { "prefix", read_prefix },
        { "names", read_names },
        { "lifetimes", read_lifetimes },
        { "federate", read_federate },
        { 0 },
    };
    scoped_json json_t *section = json_pack("{s:s, s:[], s:{}, s:{}}", "prefix", ID_DEFAULT_PREFIX,
                                            "names", "lifetimes", "federate");
    bool read = (!value || schema_map("identity", value, keys, section, err)) &&
                settle_lifetimes(json_object_get(section, "lifetimes"),
                                 value ? tree_find(value, "lifetimes") : NULL, err) &&
                (!value || check_own_domain(section, value, err));
    return read ? move_ptr(&section) : NULL;
}
