#include "compiler/opa.h"

#include <string.h>
#include <sys/un.h>

#include "base/alloc.h"
#include "base/text.h"
#include "compiler/url.h"
#include "policy/duration.h"
#include "policy/schema.h"

#define ADDRESS_HINT "write what OPA's --addr has: 127.0.0.1:8181, or unix:///path/to/socket"

enum {
    DEFAULT_TIMEOUT_MS = 1000,
    MAX_TIMEOUT_MS = 60000,
};

static bool read_socket(const struct tree *value, const char *path, json_t *opa, struct error *err)
{
    if (path[0] != '/' || strlen(path) >= sizeof((struct sockaddr_un){ 0 }).sun_path)
        return fail_at(err, &value->at, ADDRESS_HINT,
                       "OPA's socket needs an absolute path of at most 107 bytes");
    return json_object_set_new(opa, "socket", json_string(path)) == 0;
}

/* Calls are shown to it in the clear, and its word is taken, so it must be on this machine. */
static bool read_address(const char *key, const struct tree *value, void *opa, struct error *err)
{
    if (!schema_visible(key, value, err))
        return false;
    if (strncasecmp(value->text, "unix://", strlen("unix://")) == 0)
        return read_socket(value, value->text + strlen("unix://"), opa, err);
    struct url url;
    const char *why;
    scoped_free char *text =
        xasprintf("%s%s", strstr(value->text, "://") ? "" : "http://", value->text);
    if (!url_parse(text, &url, &why) || url.secure || url.had_credentials || url.path[0] ||
        url.host.kind != HOST_MACHINE)
        return fail_at(err, &value->at, ADDRESS_HINT,
                       "OPA must be on a Unix socket, or on a port of this machine's loopback");
    json_object_set_new(opa, key, json_string(strchr(text, '[') ? "::1" : "127.0.0.1"));
    return json_object_set_new(opa, "port", json_integer(url.port)) == 0;
}

static bool read_decision(const char *key, const struct tree *value, void *opa, struct error *err)
{
    static const char name[] = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-/";
    if (!schema_visible(key, value, err))
        return false;
    const char *path = value->text + (value->text[0] == '/');
    if (!path[0] || path[strspn(path, name)])
        return fail_at(err, &value->at, "write its path beneath `data`, such as cordon/allow",
                       "`%.200s` is not the path of a decision", value->text);
    return json_object_set_new(opa, key, json_string(path)) == 0;
}

static bool read_timeout(const char *key, const struct tree *value, void *opa, struct error *err)
{
    uint64_t ms;
    if (!schema_text(key, value, err))
        return false;
    if (!duration_parse(value->text, &ms) || ms > MAX_TIMEOUT_MS)
        return fail_at(err, &value->at, "write a time such as 200ms",
                       "`%s` must be a time from 1ms to 60s, not `%.200s`", key, value->text);
    return json_object_set_new(opa, "timeout_ms", json_integer((json_int_t)ms)) == 0;
}

bool opa_read(const char *key, const struct tree *value, json_t *settings, struct error *err)
{
    static const struct schema_key keys[] = {
        { "address", read_address },
        { "decision", read_decision },
        { "timeout", read_timeout },
        { 0 },
    };
    json_t *opa =
        json_pack("{s:s, s:i}", "decision", "cordon/allow", "timeout_ms", DEFAULT_TIMEOUT_MS);
    json_object_set_new(settings, key, opa);
    return schema_map(key, value, keys, opa, err) &&
           (tree_find(value, "address") ||
            fail_at(err, &value->at, ADDRESS_HINT, "`%s` has no `address`", key));
}
