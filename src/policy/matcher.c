/* Each matcher has a key: the literal start of its path, its tool or, for JSON-RPC and A2A, its
 * method. They are sorted by it, and each points to the nearest one before it whose key starts its
 * own. Every key that starts a text is then on the chain from the last key not above that text, so
 * a search costs what could match, and not what the list holds. */
#include "policy/matcher.h"

#include <string.h>
#include <sys/param.h>

#include "base/alloc.h"
#include "policy/inbound/condition.h"
#include "policy/pattern.h"

struct parameter_matcher {
    struct cursor name;
    struct pattern value;
};

/* An empty pattern matches anything. */
struct matcher {
    struct cursor key;
    const struct matcher *shorter;
    const json_t *written;

    enum operation_kind kind;
    struct cursor word;          /* HTTP's method, empty for any; GraphQL's type */
    struct pattern name, target; /* as in struct operation */
    struct pattern fields;
    struct parameter_matcher *parameters;
    size_t parameter_count;
    struct conditions where;
};

static uint8_t lower(char byte)
{
    return (uint8_t)(byte >= 'A' && byte <= 'Z' ? byte | 0x20 : byte);
}

static size_t common_len(struct cursor a, struct cursor b)
{
    size_t same = 0, len = MIN(a.len, b.len);
    while (same < len &&
           (a.data[same] == b.data[same] || lower(a.data[same]) == lower(b.data[same])))
        same++;
    return same;
}

static int compare_folded(struct cursor a, struct cursor b)
{
    size_t same = common_len(a, b);
    return (same < a.len ? lower(a.data[same]) : -1) - (same < b.len ? lower(b.data[same]) : -1);
}

static bool is_word(struct cursor text, struct cursor word)
{
    return text.len == word.len && common_len(text, word) == word.len;
}

static bool is_keyed_by_name(const struct matchers *matchers)
{
    return matchers->protocol == PROTOCOL_JSON_RPC || matchers->protocol == PROTOCOL_A2A;
}

/* Loading */

static bool load_pattern(struct pattern *pattern, const json_t *globs)
{
    const json_t *list = json_object_get(globs, "any") ?: globs;
    for (size_t i = 0; i < json_array_size(list); i++)
        if (!load_pattern(pattern, json_array_get(list, i)))
            return false;
    if (json_is_string(globs))
        return !pattern_add(pattern, json_string_value(globs));
    return !globs || pattern->count > 0;
}

static bool load_http(struct matcher *matcher, const char *method)
{
    json_t *query = json_object_get(matcher->written, "query"), *globs;
    const char *name;
    matcher->word = cursor_of(strcmp(method, "*") == 0 ? "" : method);
    if (query)
        matcher->parameters = xcalloc(json_object_size(query) + 1, sizeof *matcher->parameters);
    json_object_foreach (query, name, globs) {
        struct parameter_matcher *parameter = &matcher->parameters[matcher->parameter_count++];
        parameter->name = cursor_of(name);
        if (!load_pattern(&parameter->value, globs))
            return false;
    }
    return load_pattern(&matcher->target, json_object_get(matcher->written, "path"));
}

static bool load(struct matchers *matchers, struct matcher *matcher)
{
    const json_t *written = matcher->written;
    const char *type = json_get_string(written, "operation_type");
    const char *method = json_get_string(written, "method");
    if (type) {
        matchers->graphql = true;
        matcher->kind = OPERATION_GRAPHQL;
        matcher->word = cursor_of(type);
        return load_pattern(&matcher->target, json_object_get(written, "operation_name")) &&
               load_pattern(&matcher->fields, json_object_get(written, "fields"));
    }
    if (!method)
        return false;
    if (matchers->protocol < PROTOCOL_GRAPHQL) {
        matchers->http = true;
        matchers->query |= json_object_get(written, "query") != NULL;
        matcher->kind = OPERATION_HTTP;
        return load_http(matcher, method);
    }
    matchers->tool |= json_object_get(written, "tool") != NULL;
    matchers->where |= json_object_get(written, "where") != NULL;
    matcher->kind = OPERATION_CALL;
    return !pattern_add(&matcher->name, method) &&
           load_pattern(&matcher->target, json_object_get(written, "tool")) &&
           conditions_load(json_object_get(written, "where"), matchers->deny, &matcher->where);
}

static int compare_keys(const void *a, const void *b)
{
    return compare_folded(((const struct matcher *)a)->key, ((const struct matcher *)b)->key);
}

static const struct matcher *first_starting(const struct matcher *matcher, struct cursor text)
{
    size_t same = matcher ? common_len(matcher->key, text) : 0;
    while (matcher && matcher->key.len > same)
        matcher = matcher->shorter;
    return matcher;
}

bool matchers_load(struct matchers *matchers, const json_t *list)
{
    if (json_array_size(list) == 0)
        return !list;
    matchers->items = xcalloc(json_array_size(list), sizeof *matchers->items);
    while (matchers->count < json_array_size(list)) {
        const json_t *item = json_array_get(list, matchers->count);
        struct matcher *matcher = &matchers->items[matchers->count++];
        matcher->written = matchers->deny ? item : json_object_get(item, "allow");
        if (!load(matchers, matcher))
            return false;
        matcher->key =
            pattern_prefix(is_keyed_by_name(matchers) ? &matcher->name : &matcher->target);
    }
    qsort(matchers->items, matchers->count, sizeof *matchers->items, compare_keys);
    for (size_t i = 1; i < matchers->count; i++)
        matchers->items[i].shorter =
            first_starting(&matchers->items[i - 1], matchers->items[i].key);
    return true;
}

void matchers_free(struct matchers *matchers)
{
    for (size_t i = 0; i < matchers->count; i++) {
        struct matcher *matcher = &matchers->items[i];
        pattern_free(&matcher->name);
        pattern_free(&matcher->target);
        pattern_free(&matcher->fields);
        conditions_free(&matcher->where);
        for (size_t j = 0; j < matcher->parameter_count; j++)
            pattern_free(&matcher->parameters[j].value);
        free(matcher->parameters);
    }
    free(matchers->items);
}

/* Matching. Where a request has several of something, all must match to allow and one to deny. */

static bool admits(const struct pattern *pattern, struct cursor text, unsigned flags)
{
    return pattern->count == 0 || pattern_matches(pattern, text, flags);
}

static bool parameter_holds(const struct parameter_matcher *matcher,
                            const struct request_facts *request, bool deny)
{
    bool present = false;
    for (size_t i = 0; i < request->parameter_count; i++) {
        const struct parameter *parameter = &request->parameters[i];
        if (!is_word(parameter->name, matcher->name))
            continue;
        /* Some servers ignore the case of a name, so another spelling counts against a request. */
        if (pattern_matches(&matcher->value, parameter->value, 0) == deny)
            return deny;
        present |= memcmp(parameter->name.data, matcher->name.data, matcher->name.len) == 0;
    }
    return present && !deny;
}

static bool http_holds(const struct matcher *matcher, const struct request_facts *request,
                       const struct operation *operation, bool deny)
{
    if (matcher->word.len > 0 && !is_word(operation->name, matcher->word) &&
        !(is_word(operation->name, cursor_of("HEAD")) && is_word(matcher->word, cursor_of("GET"))))
        return false;
    unsigned near = PATTERN_LOOSE | (request->format_named ? 0 : PATTERN_FORMAT);
    if (!admits(&matcher->target, operation->target, PATTERN_PATH | (deny ? near : 0)))
        return false;
    for (size_t i = 0; i < matcher->parameter_count; i++)
        if (!parameter_holds(&matcher->parameters[i], request, deny))
            return false;
    return true;
}

static bool graphql_holds(const struct matcher *matcher, const struct operation *operation,
                          bool deny)
{
    if (!is_word(operation->name, matcher->word) || !admits(&matcher->target, operation->target, 0))
        return false;
    if (matcher->fields.count == 0)
        return true;
    for (size_t i = 0; i < operation->field_count; i++)
        if (pattern_matches(&matcher->fields, operation->fields[i], 0) == deny)
            return deny;
    /* No fields means a persisted query that was registered without them: they could be any. */
    return (operation->field_count == 0) == deny;
}

static bool holds(const struct matcher *matcher, const struct request_facts *request,
                  const struct operation *operation, bool deny)
{
    if (matcher->kind != operation->kind)
        return false;
    if (matcher->kind == OPERATION_HTTP)
        return http_holds(matcher, request, operation, deny);
    if (matcher->kind == OPERATION_GRAPHQL)
        return graphql_holds(matcher, operation, deny);
    return admits(&matcher->name, operation->name, 0) &&
           admits(&matcher->target, operation->target, 0) &&
           (matcher->where.count == 0 || request->apply(&matcher->where, operation->arguments));
}

const json_t *matchers_find(const struct matchers *matchers, const struct request_facts *request,
                            const struct operation *operation)
{
    struct cursor text = is_keyed_by_name(matchers) ? operation->name : operation->target;
    size_t low = 0, high = matchers->count;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (compare_folded(matchers->items[middle].key, text) <= 0)
            low = middle + 1;
        else
            high = middle;
    }
    const struct matcher *matcher = first_starting(low ? &matchers->items[low - 1] : NULL, text);
    while (matcher && !holds(matcher, request, operation, matchers->deny))
        matcher = matcher->shorter;
    return matcher ? matcher->written : NULL;
}
