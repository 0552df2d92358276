/* The entries of `inbound_policy`, as their author wrote them. */
#include <string.h>

#include "base/alloc.h"
#include "base/text.h"
#include "policy/canonical.h"
#include "policy/inbound/condition.h"
#include "policy/inbound/operations.h"
#include "policy/inbound/reading.h"

#define DOMAIN_BYTES "abcdefghijklmnopqrstuvwxyz0123456789-._*"
#define PATH_BYTES DOMAIN_BYTES "ABCDEFGHIJKLMNOPQRSTUVWXYZ/"

enum {
    MAX_CALLER = 2048, /* SPIFFE-ID, 2.3 */
    MAX_ID = 128,
};

/* SPIFFE-ID, 2.1 and 2.2. A pattern that breaks them would match nobody, and so deny nobody. */
static bool is_caller(const char *text)
{
    const char *domain = text_after(text, "spiffe://");
    if (!domain || strlen(text) > MAX_CALLER)
        return false;
    const char *path = domain + strspn(domain, DOMAIN_BYTES);
    return path > domain && (path[0] == '/' || strcmp(domain, "**") == 0) &&
           !path[strspn(path, PATH_BYTES)] && !strstr(path, "//") && !text_ends_with(path, "/") &&
           !strstr(domain, "***");
}

static bool read_caller(const char *key, const struct tree *value, void *entry, struct error *err)
{
    if (!schema_visible(key, value, err))
        return false;
    if (!is_caller(value->text))
        return fail_at(err, &value->at,
                       "write it as spiffe://openshell.local/openshell/sandbox/NAME, with `*` for "
                       "any part of one segment",
                       "`%.200s` is not a SPIFFE ID or a pattern for one", value->text);
    json_object_set_new(entry, key, json_string(value->text));
    return true;
}

static bool read_id(const char *key, const struct tree *value, void *entry, struct error *err)
{
    if (!schema_visible(key, value, err))
        return false;
    if (!value->text[0] || strlen(value->text) > MAX_ID)
        return fail_at(err, &value->at, "give it a short name", "an `id` has 1 to %d bytes",
                       MAX_ID);
    json_object_set_new(entry, key, json_string(value->text));
    return true;
}

/* One item of `allow` or `deny`. */
struct item {
    const struct tree *operation;
    bool custom;
    json_t *where;
};

static bool read_operation(const char *key, const struct tree *value, void *item, struct error *err)
{
    ((struct item *)item)->operation = value;
    return true;
}

static bool read_custom(const char *key, const struct tree *value, void *item, struct error *err)
{
    return schema_bool(key, value, &((struct item *)item)->custom, err);
}

static bool read_where(const char *key, const struct tree *value, void *item, struct error *err)
{
    return conditions_read(key, value, ((struct item *)item)->where, err);
}

static bool read_item(const char *key, const struct tree *value, void *entry, struct error *err)
{
    static const struct schema_key keys[] = {
        { "operation", read_operation }, { "where", read_where }, { "custom", read_custom }, { 0 }
    };
    scoped_json json_t *where = json_object();
    struct item item = { value, .where = where };
    if (value->kind == TREE_MAP && !tree_find(value, "operation"))
        return fail_at(err, &value->at,
                       "write METHOD:TARGET with no space after the colon, or "
                       "{operation: METHOD:TARGET, where: {...}}",
                       "this item of `%s` has no `operation`", key);
    if ((value->kind == TREE_MAP && !schema_map(key, value, keys, &item, err)) ||
        !operation_check(key, item.operation, draft_protocol(entry), item.custom, err))
        return false;
    json_array_append_new(
        json_object_get(entry, key),
        json_object_size(where) > 0
            ? json_pack("{s:s, s:O}", "operation", item.operation->text, "where", where)
            : json_string(item.operation->text));
    return true;
}

static bool read_items(const char *key, const struct tree *value, void *entry, struct error *err)
{
    if (draft_protocol(entry) == PROTOCOL_TCP)
        return fail_at(err, &value->at, "add `protocol: a2a` or `protocol: mcp` to the entry",
                       "an entry without a protocol admits by identity alone, and has no `%s`",
                       key);
    json_t *list = json_array();
    json_object_set_new(entry, key, list);
    if (!schema_list(key, value, read_item, entry, err))
        return false;
    canonical_sort(list);
    if (json_array_size(list) == 0)
        json_object_del(entry, key);
    return true;
}

static bool read_entry(const char *key, const struct tree *value, void *entries, struct error *err)
{
    static const struct schema_key keys[] = {
        { "caller", read_caller },
        { "protocol", draft_read_protocol },
        { "allow", read_items },
        { "deny", read_items },
        { "id", read_id },
        { "description", schema_label },
        { 0 },
    };
    if (json_array_size(entries) == INBOUND_MAX_ENTRIES)
        return fail_at(err, &value->at, "cover several callers with a `*`",
                       "`%s` has at most %d entries", key, INBOUND_MAX_ENTRIES);
    json_t *entry = json_object();
    json_array_append_new(entries, entry);
    draft_set_origin(entry, &value->at);

    /* The lists depend on it, wherever it stands. */
    const struct tree *protocol = tree_find(value, "protocol");
    if ((protocol && !draft_read_protocol("protocol", protocol, entry, err)) ||
        !schema_map(key, value, keys, entry, err))
        return false;
    if (draft_protocol(entry) == PROTOCOL_TCP)
        json_object_del(entry, "protocol");
    return json_object_get(entry, "caller") ||
           fail_at(err, &value->at, "add `caller: spiffe://openshell.local/openshell/sandbox/NAME`",
                   "an entry of `%s` has no `caller`", key);
}

bool inbound_read_entries(const char *key, const struct tree *value, void *target,
                          struct error *err)
{
    struct inbound_draft *draft = target;
    if (value->kind == TREE_NULL)
        return fail_at(err, &value->at, "leave it out for any caller, or write [] for none",
                       "`%s` has no value", key);
    draft->entries = json_array();
    return schema_list(key, value, read_entry, draft->entries, err);
}
