#include "compiler/settings.h"

#include <string.h>

#include "base/alloc.h"
#include "base/path.h"
#include "compiler/authored.h"
#include "compiler/authorities.h"
#include "compiler/driver_settings.h"
#include "compiler/identity_settings.h"
#include "compiler/opa.h"
#include "compiler/upstream.h"
#include "policy/amount.h"
#include "policy/duration.h"
#include "policy/host.h"
#include "policy/schema.h"

#define MIN_AUDIT_BUDGET (64ULL << 10)
#define MAX_AUDIT_BUDGET (1024ULL << 30)
#define MAX_SANDBOXES 100000

struct reading {
    json_t *settings;
    const char *home;
};

static bool read_address(const char *name, const struct tree *value, void *list, struct error *err)
{
    struct in6_addr address;
    if (!schema_text(name, value, err))
        return false;
    if (!address_parse(value->text, &address))
        return fail_at(err, &value->at,
                       "write an address such as 127.0.0.1 or \"::1\", with no port",
                       "`%.200s` is not an IP address", value->text);
    char text[ADDRESS_TEXT_SIZE];
    address_format(&address, text);
    json_array_append_new(list, json_string(text));
    return true;
}

static bool read_pin(const struct tree *name, const struct tree *value, void *hosts,
                     struct error *err)
{
    struct host host;
    const char *why = "is an address, or one of Cordon's own names";
    if (!host_parse((struct cursor){ name->text, strlen(name->text) }, &host, &why) ||
        host.kind != HOST_NAME)
        return fail_at(err, &name->at, "write `NAME: ADDRESS`, with one exact name",
                       "`%.300s` cannot be pinned: it %s", name->text, why);
    if (json_object_get(hosts, host.name))
        return fail_at(err, &name->at, "list its addresses together", "`%s` is pinned twice",
                       host.name);

    json_t *list = json_array();
    json_object_set_new(hosts, host.name, list);
    if (value->kind != TREE_LIST)
        return read_address(host.name, value, list, err);
    if (value->len == 0)
        return fail_at(err, &value->at, "give an address, or remove the name",
                       "`%s` has no address", host.name);
    return schema_list(host.name, value, read_address, list, err);
}

static bool read_hosts(const char *key, const struct tree *value, void *target, struct error *err)
{
    struct reading *reading = target;
    return schema_entries(key, value, read_pin, json_object_get(reading->settings, key), err);
}

static bool read_authorities(const char *key, const struct tree *value, void *target,
                             struct error *err)
{
    struct reading *reading = target;
    return !reading->home || authorities_read(value, reading->home, reading->settings, err);
}

static bool read_proxy(const char *key, const struct tree *value, void *target, struct error *err)
{
    struct reading *reading = target;
    return upstream_read(key, value, reading->settings, err);
}

static bool read_opa(const char *key, const struct tree *value, void *target, struct error *err)
{
    struct reading *reading = target;
    return opa_read(key, value, reading->settings, err);
}

static bool read_identity(const char *key, const struct tree *value, void *target,
                          struct error *err)
{
    struct reading *reading = target;
    return json_object_set_new(reading->settings, key, identity_settings_read(value, err)) == 0;
}

static bool read_drivers(const char *key, const struct tree *value, void *target, struct error *err)
{
    struct reading *reading = target;
    return json_object_set_new(reading->settings, key, driver_settings_read(value, err)) == 0;
}

static bool read_duration(const char *key, const struct tree *value, void *target,
                          struct error *err)
{
    struct reading *reading = target;
    uint64_t ms;
    if (!schema_text(key, value, err))
        return false;
    if (!duration_parse(value->text, &ms))
        return fail_at(err, &value->at, "write a time such as 90s or 10m, up to 365d",
                       "`%.200s` is not a length of time", value->text);
    scoped_free char *member = xasprintf("%s_ms", key);
    json_object_set_new(reading->settings, member, json_integer((json_int_t)ms));
    return true;
}

static bool read_word(const char *key, const struct tree *value, void *words, struct error *err)
{
    return schema_text(key, value, err) &&
           json_array_append_new(words, json_string_nocheck(value->text)) == 0;
}

static bool read_notify(const char *key, const struct tree *value, void *target, struct error *err)
{
    struct reading *reading = target;
    bool by_shell = value->kind == TREE_TEXT;
    scoped_json json_t *words = by_shell ? json_pack("[s, s]", "/bin/sh", "-c") : json_array();
    if (by_shell ? !read_word(key, value, words, err)
                 : !schema_list(key, value, read_word, words, err))
        return false;
    if (json_array_size(words) > 0)
        json_object_set(reading->settings, key, words);
    return true;
}

static bool read_budget(const char *key, const struct tree *value, void *target, struct error *err)
{
    struct reading *reading = target;
    if (!schema_text(key, value, err))
        return false;
    uint64_t size = amount_of_bytes(value->text);
    if (size < MIN_AUDIT_BUDGET || size > MAX_AUDIT_BUDGET)
        return fail_at(err, &value->at, "write a whole number of Ki, Mi or Gi, such as 256Mi",
                       "`%.200s` is not a size from 64Ki to 1024Gi", value->text);
    json_object_set_new(reading->settings, key, json_integer((json_int_t)size));
    return true;
}

static bool read_up_to(uint64_t most, const char *key, const struct tree *value,
                       struct reading *reading, struct error *err)
{
    uint64_t number;
    return schema_number(key, value, 1, most, &number, err) &&
           json_object_set_new(reading->settings, key, json_integer((json_int_t)number)) == 0;
}

static bool read_listen(const char *key, const struct tree *value, void *target, struct error *err)
{
    return read_up_to(UINT16_MAX, key, value, target, err);
}

static bool read_cap(const char *key, const struct tree *value, void *target, struct error *err)
{
    return read_up_to(MAX_SANDBOXES, key, value, target, err);
}

static const struct schema_key keys[] = {
    { "hosts", read_hosts },
    { "extra_ca_certs", read_authorities },
    { "upstream_proxy", read_proxy },
    { "opa", read_opa },
    { "identity", read_identity },
    { "approval_timeout", read_duration },
    { "image_min_age", read_duration },
    { "notify_command", read_notify },
    { "audit_budget", read_budget },
    { "listen", read_listen },
    { "max_sandboxes", read_cap },
    { "drivers", read_drivers },
    { 0 },
};

json_t *settings_load(const struct dirs *dirs, const char *home, struct error *err)
{
    scoped_free char *path = path_join(dirs->config, "node.yaml");
    scoped_buf struct buf text = { 0 };
    if (!authored_read(path, TREE_MAX_BYTES, &text, err))
        return NULL;
    scoped_tree struct tree *root = tree_parse(path, (struct cursor){ text.data, text.len }, err);
    scoped_json json_t *settings = json_pack("{s:{}}", "hosts");
    struct reading reading = { settings, home };
    return root && schema_map("node.yaml", root, keys, &reading, err) ? move_ptr(&settings) : NULL;
}

void settings_adopt(json_t *settings, const json_t *host_env, struct strv *env,
                    struct strv *notices)
{
    authorities_adopt(host_env, settings, env, notices);
    upstream_adopt(settings, host_env);
}
