#include "node/web/openapi.h"

#include "policy/tree.h"

#define ANCHORS "x-shared" /* which only the YAML needs */

static json_t *convert_scalar(const struct tree *tree)
{
    json_t *literal = tree->quoted ? NULL : json_loads(tree->text, JSON_DECODE_ANY, NULL);
    return literal ?: json_string(tree->text);
}

static json_t *convert(const struct tree *tree)
{
    if (tree->kind == TREE_NULL)
        return json_null();
    if (tree->kind == TREE_TEXT)
        return convert_scalar(tree);
    json_t *all = tree->kind == TREE_MAP ? json_object() : json_array();
    if (tree->kind == TREE_MAP)
        tree_foreach_entry (key, value, tree)
            json_object_set_new(all, key->text, convert(value));
    else
        tree_foreach_item (item, tree)
            json_array_append_new(all, convert(item));
    return all;
}

bool openapi_get(const struct call *call, struct error *err)
{
    scoped_tree struct tree *tree = tree_parse("openapi.yaml", cursor_of(openapi_yaml), err);
    if (!tree)
        return false;
    json_t *document = convert(tree);
    json_object_del(document, ANCHORS);
    return call_reply(call, document);
}
