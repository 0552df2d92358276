#include "compiler/upstream.h"

#include <string.h>

#include "base/alloc.h"
#include "base/text.h"
#include "credential/encode.h"
#include "policy/host.h"

#define URL_HINT "write http://HOST:PORT, or http://USER:PASSWORD@HOST:PORT"
#define SEPARATORS ", \t\r\n"

enum {
    MAX_URL = 4096,
    DEFAULT_PORT = 80,
};

/* Cuts :PORT off HOST, [ADDRESS] or *. A bare IPv6 address has none. */
static bool split_port(char *text, uint64_t *port)
{
    char *colon = strrchr(text, ':');
    if (!colon || (strchr(text, ':') != colon && colon[-1] != ']'))
        return true;
    *colon = '\0';
    return text_to_number(colon + 1, UINT16_MAX, port) && *port > 0;
}

/* USER:PASSWORD, percent-decoded and then in base64 (RFC 7617, 2). */
static json_t *encode_credentials(const char *text)
{
    scoped_buf struct buf plain = { 0 };
    for (const char *c = text; *c; c++) {
        char byte = *c;
        if (byte == '%' && text_hex_pair(c + 1) >= 0) {
            byte = (char)text_hex_pair(c + 1);
            c += 2;
        }
        buf_add(&plain, &byte, 1);
    }
    buf_add_text(&plain, strchr(text, ':') ? "" : ":");
    scoped_buf struct buf encoded = { 0 };
    encode_base64(&encoded, buf_view(&plain));
    return json_string(encoded.data);
}

/* On failure *ret_why is a phrase to follow "it". */
static json_t *parse_url(const char *url, const char **ret_why)
{
    scoped_free char *copy = xstrdup(url + strspn(url, " \t"));
    char *rest = copy + (strncasecmp(copy, "http://", 7) == 0 ? 7 : 0);
    char *at = strrchr(rest, '@'), *place = at ? at + 1 : rest;
    size_t scheme_len = strcspn(rest, ":");
    *ret_why = "is too long";
    if (strlen(url) > MAX_URL)
        return NULL;
    *ret_why = "has a scheme other than http, such as https or socks5";
    if (text_after(rest + scheme_len, "://"))
        return NULL;

    char *end = place + strcspn(place, "/ \t\r\n");
    *ret_why = "has something after its host and port";
    if (end[strspn(end, "/ \t\r\n")])
        return NULL;
    *end = '\0';
    uint64_t port = DEFAULT_PORT;
    struct host host;
    *ret_why = "has no valid host and port";
    if (!split_port(place, &port) || !host_parse(cursor_of(place), &host, NULL))
        return NULL;
    if (at)
        *at = '\0';
    return json_pack("{s:s, s:i, s:o*}", "host", host.name, "port", (int)port, "credentials",
                     at ? encode_credentials(rest) : NULL);
}

static json_t *parse_exception(const char *text)
{
    scoped_free char *copy = xstrdup(text);
    uint64_t port = 0;
    struct cidr cidr;
    struct host host;
    char range[CIDR_TEXT_SIZE];
    if (!split_port(copy, &port))
        return NULL;
    if (strcmp(copy, "*") == 0)
        return json_pack("{s:i}", "port", (int)port);
    if (cidr_parse(copy, &cidr)) {
        cidr_format(&cidr, range);
        return json_pack("{s:s, s:i}", "range", range, "port", (int)port);
    }
    const char *name = text_after(copy, "*.") ?: text_after(copy, ".") ?: copy;
    if (!host_parse(cursor_of(name), &host, NULL))
        return NULL;
    return json_pack("{s:s, s:i}", host.kind == HOST_ADDRESS ? "range" : "name", host.name, "port",
                     (int)port);
}

/* Passes over what it cannot read, which then goes through the proxy, and says if there was any. */
static bool add_exceptions(json_t *list, const char *text)
{
    scoped_free char *copy = xstrdup(text);
    bool all = true;
    char *rest;
    for (char *word = strtok_r(copy, SEPARATORS, &rest); word;
         word = strtok_r(NULL, SEPARATORS, &rest))
        all &= json_array_append_new(list, parse_exception(word)) == 0;
    return all;
}

/* node.yaml */

static bool read_url(const char *key, const struct tree *value, void *setting, struct error *err)
{
    const char *why = "is not text";
    json_t *proxy = value->kind == TREE_TEXT ? parse_url(value->text, &why) : NULL;
    if (!proxy)
        return fail_at(err, &value->at, URL_HINT, "the proxy's URL cannot be used: it %s", why);
    json_object_set(setting, "http", proxy);
    json_object_set_new(setting, "other", proxy);
    return true;
}

static bool read_exception(const char *key, const struct tree *value, void *list, struct error *err)
{
    return schema_text(key, value, err) &&
           (add_exceptions(list, value->text) ||
            fail_at(err, &value->at,
                    "write a name, an address, a range or *, with :PORT if need be",
                    "this is not something that `%s` can hold", key));
}

static bool read_exceptions(const char *key, const struct tree *value, void *setting,
                            struct error *err)
{
    json_t *list = json_object_get(setting, key);
    return value->kind == TREE_TEXT ? read_exception(key, value, list, err)
                                    : schema_list(key, value, read_exception, list, err);
}

bool upstream_read(const char *key, const struct tree *value, void *settings, struct error *err)
{
    static const struct schema_key keys[] = {
        { "url", read_url },
        { "no_proxy", read_exceptions },
        { "checks_addresses", schema_set_bool },
        { 0 },
    };
    if (value->kind == TREE_NULL)
        return true;
    json_t *setting = json_pack("{s:[]}", "no_proxy");
    json_object_set_new(settings, key, setting);
    if (value->kind != TREE_MAP)
        return (value->kind == TREE_TEXT && strcasecmp(value->text, "none") == 0) ||
               read_url(key, value, setting, err);
    return schema_map(key, value, keys, setting, err) &&
           (json_object_get(setting, "other") ||
            fail_at(err, &value->at, "add `url: http://HOST:PORT`", "`%s` has no `url`", key));
}

/* Variables */

/* The first of `names` that is set. Lower case comes first, as it does for curl. */
static const char *first_set(const json_t *host_env, const char *const *names, const char **ret)
{
    for (; *names; names++)
        if ((*ret = json_get_string(host_env, *names)) && (*ret)[0])
            return *names;
    return NULL;
}

static json_t *proxy_from(const json_t *host_env, const char *lower, const char *upper)
{
    const char *url, *why;
    const char *name = first_set(host_env, WORDS(lower, upper, "all_proxy", "ALL_PROXY"), &url);
    json_t *proxy = name ? parse_url(url, &why) : NULL;
    if (proxy || !name)
        return proxy;
    struct error err;
    error_set(&err, "proxy_invalid", "the proxy in %s cannot be used: it %s", name, why);
    error_set_hint(&err, URL_HINT "; or, to go direct, `upstream_proxy: none` in node.yaml");
    return json_pack("{s:o}", "error", json_from_error(&err));
}

void upstream_adopt(json_t *settings, const json_t *host_env)
{
    if (json_object_get(settings, "upstream_proxy"))
        return;
    json_t *http = proxy_from(host_env, "http_proxy", "HTTP_PROXY");
    json_t *other = proxy_from(host_env, "https_proxy", "HTTPS_PROXY");
    if (!http && !other)
        return;
    json_t *exceptions = json_array();
    const char *text;
    if (first_set(host_env, WORDS("no_proxy", "NO_PROXY"), &text))
        add_exceptions(exceptions, text);
    json_object_set_new(
        settings, "upstream_proxy",
        json_pack("{s:o*, s:o*, s:o}", "http", http, "other", other, "no_proxy", exceptions));
}
