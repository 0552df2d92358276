#include "policy/middleware.h"

#include <string.h>
#include <sys/param.h>

#include "base/alloc.h"
#include "policy/host.h"
#include "policy/schema.h"

#define BUILT_IN "openshell/regex"

enum {
    MAX_COMPARED = 1 << 26, /* bytes of selectors, times bytes of the hosts that have `tls: skip` */
};

/* Unlike an endpoint's host, a selector grants nothing, so it may be as wide as `**`. */
static bool add_host(const char *key, const struct tree *value, void *list, struct error *err)
{
    if (!schema_text(key, value, err))
        return false;
    struct host host;
    const char *why, *text = value->text;
    if (strcmp(text, "**") == 0 || strcmp(text, "*") == 0) {
        strv_add(list, text);
        return true;
    }
    bool wide = strchr(text, '*') != NULL;
    scoped_free char *padded = xasprintf("%s%s", text, wide ? ".x.x" : "");
    if (!host_parse_pattern(cursor_of(padded), &host, &why))
        return fail_at(err, &value->at, "write a name, or a pattern such as \"*.example.com\"",
                       "`%.300s` is not a host: it %s", text, why);
    strv_add_owned(list, xstrndup(host.name, wide ? strlen(text) : strlen(host.name)));
    return true;
}

static bool read_hosts(const char *key, const struct tree *value, void *selector, struct error *err)
{
    scoped_strv struct strv hosts = { 0 };
    if (!schema_list(key, value, add_host, &hosts, err))
        return false;
    strv_sort_unique(&hosts);
    if (hosts.len > 0)
        json_object_set_new(selector, key, json_from_strv(&hosts));
    return true;
}

static bool read_selector(const char *key, const struct tree *value, void *middleware,
                          struct error *err)
{
    static const struct schema_key keys[] = {
        { "include", read_hosts },
        { "exclude", read_hosts },
        { 0 },
    };
    return schema_map(key, value, keys, json_object_get(middleware, key), err);
}

static bool read_on_error(const char *key, const struct tree *value, void *middleware,
                          struct error *err)
{
    static const char *const words[] = { "fail_closed", "fail_open", NULL };
    size_t word;
    if (!schema_word(key, value, words, &word, err))
        return false;
    json_object_set_new(middleware, key, json_string(words[word]));
    return true;
}

static bool read_mode(const char *key, const struct tree *value, void *middleware,
                      struct error *err)
{
    size_t word;
    return schema_word(key, value, (const char *const[]){ "redact", NULL }, &word, err);
}

static bool read_config(const char *key, const struct tree *value, void *middleware,
                        struct error *err)
{
    static const struct schema_key keys[] = { { "mode", read_mode }, { 0 } };
    return schema_map(key, value, keys, middleware, err);
}

static bool read_middleware(const struct tree *id, const struct tree *value, void *middlewares,
                            struct error *err)
{
    static const struct schema_key keys[] = {
        { "name", schema_label },
        { "middleware", schema_label },
        { "order", schema_label },
        { "config", read_config },
        { "on_error", read_on_error },
        { "endpoints", read_selector },
        { 0 },
    };
    /* First, because an outside service has a `config` of its own making. */
    const struct tree *kind = tree_find(value, "middleware");
    if (kind && !schema_text("middleware", kind, err))
        return false;
    if (kind && strcmp(kind->text, BUILT_IN) != 0)
        return schema_unsupported(&kind->at, "outside services in network_middlewares, such as",
                                  kind->text, err);

    json_t *middleware = json_pack("{s:s, s:s, s:{}}", "middleware", BUILT_IN, "on_error",
                                   "fail_closed", "endpoints");
    json_object_set_new(middlewares, id->text, middleware);
    if (!schema_map(id->text, value, keys, middleware, err))
        return false;
    if (!kind)
        return fail_at(err, &value->at, "add `middleware: " BUILT_IN "`",
                       "`%.200s` does not say which middleware it is", id->text);
    return json_object_get(json_object_get(middleware, "endpoints"), "include") ||
           fail_at(err, &value->at, "add `endpoints: {include: [HOST]}`",
                   "the middleware `%.200s` selects no host", id->text);
}

bool middlewares_read(const char *key, const struct tree *value, json_t *middlewares,
                      struct error *err)
{
    return schema_entries(key, value, read_middleware, middlewares, err);
}

static bool lists(const json_t *middleware, const char *key, const char *host)
{
    const json_t *patterns = json_object_get(json_object_get(middleware, "endpoints"), key);
    for (size_t i = 0; i < json_array_size(patterns); i++)
        if (host_matches(json_string_value(json_array_get(patterns, i)) ?: "", host))
            return true;
    return false;
}

static enum redaction select_one(const json_t *middleware, const char *host)
{
    if (!lists(middleware, "include", host) || lists(middleware, "exclude", host))
        return REDACTION_NONE;
    return json_member_is(middleware, "on_error", "fail_open") ? REDACTION_OPTIONAL
                                                               : REDACTION_REQUIRED;
}

enum redaction middlewares_select(const json_t *middlewares, const char *host)
{
    enum redaction strictest = REDACTION_NONE;
    const char *id;
    const json_t *middleware;
    json_object_foreach ((json_t *)middlewares, id, middleware) {
        enum redaction one = select_one(middleware, host);
        strictest = MAX(strictest, one);
    }
    return strictest;
}

static size_t selector_bytes(const json_t *middlewares)
{
    size_t bytes = 0, i;
    const char *id, *key;
    json_t *middleware, *patterns, *pattern;
    json_object_foreach ((json_t *)middlewares, id, middleware)
        json_object_foreach (json_object_get(middleware, "endpoints"), key, patterns)
            json_array_foreach (patterns, i, pattern)
                bytes += json_string_length(pattern);
    return bytes;
}

bool middlewares_check(const struct tree *written, const json_t *middlewares, const json_t *rules,
                       struct error *err)
{
    const char *id;
    json_t *rule, *endpoint;
    size_t i, bytes = selector_bytes(middlewares), compared = 0;
    json_object_foreach ((json_t *)(middlewares ? rules : NULL), id, rule) {
        json_array_foreach (json_object_get(rule, "endpoints"), i, endpoint) {
            const char *host = json_get_string(endpoint, "host");
            if (!host || !json_object_get(endpoint, "tls"))
                continue;
            compared += bytes * strlen(host);
            if (compared > MAX_COMPARED)
                return fail_at(err, &written->at, "let a wildcard stand for several of either",
                               "the middlewares list too many hosts to compare with all that have "
                               "`tls: skip`");
            if (middlewares_select(middlewares, host) == REDACTION_REQUIRED)
                return fail_at(err, &written->at, "exclude the host, or remove `tls: skip`",
                               "a middleware must read what goes to %s, but the rule %s has "
                               "`tls: skip`",
                               host, id);
        }
    }
    return true;
}

void middlewares_merge(json_t *into, json_t *middlewares)
{
    const char *id;
    json_t *middleware, *held;
    json_object_foreach (middlewares, id, middleware) {
        scoped_free char *name = xstrdup(id);
        for (unsigned n = 2; (held = json_object_get(into, name)) && !json_equal(held, middleware);
             n++) {
            free(name);
            name = xasprintf("%s#%u", id, n);
        }
        json_object_set(into, name, middleware);
    }
}
