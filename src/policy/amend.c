#include "policy/amend.h"

#include "base/alloc.h"
#include "base/text.h"
#include "base/wire.h"
#include "policy/layer.h"
#include "policy/rulings.h"

/* Values */

/* JSON's escapes will not do: YAML has no surrogate pairs. tree_parse refuses %TAG anywhere. */
static void write_string(struct buf *out, const char *text, size_t len)
{
    uint32_t point;
    buf_add_text(out, "\"");
    for (size_t at = 0, size; at < len && (size = text_utf8_char(text + at, len - at, &point));
         at += size) {
        if (point < ' ' || point > '~' || text_after(text + at, "%TAG"))
            buf_printf(out, point > 0xffff ? "\\U%08x" : "\\u%04x", point);
        else
            buf_printf(out, "%s%c", point == '"' || point == '\\' ? "\\" : "", (char)point);
    }
    buf_add_text(out, "\"");
}

static void write_key(struct buf *out, const char *key)
{
    if (key[0] && !key[strspn(key, "abcdefghijklmnopqrstuvwxyz_")] && strcmp(key, "null") != 0)
        buf_add_text(out, key);
    else
        write_string(out, key, strlen(key));
    buf_add_text(out, ": ");
}

void amend_write_value(struct buf *out, const json_t *value)
{
    const char *key, *comma = "";
    size_t i;
    const json_t *item;
    if (json_is_string(value)) {
        write_string(out, json_string_value(value), json_string_length(value));
    } else if (json_is_array(value)) {
        buf_add_text(out, "[");
        json_array_foreach (value, i, item) {
            buf_add_text(out, i ? ", " : "");
            amend_write_value(out, item);
        }
        buf_add_text(out, "]");
    } else if (json_is_object(value)) {
        buf_add_text(out, "{");
        json_object_foreach ((json_t *)value, key, item) {
            buf_add_text(out, comma);
            write_key(out, key);
            amend_write_value(out, item);
            comma = ", ";
        }
        buf_add_text(out, "}");
    } else {
        json_write(out, value);
    }
}

bool amend_can_write(const json_t *ruling)
{
    enum effect effect;
    size_t i;
    const json_t *run = json_object_get(ruling_subject(ruling, &effect), "command"), *word;
    json_array_foreach (json_object_get(run, "argv"), i, word)
        if (!json_is_string(word))
            return false;
    return !run || (json_get_string(run, "program") && json_get_string(run, "workdir"));
}

json_t *amend_as_authored(const json_t *ruling)
{
    enum effect effect;
    json_t *subject = ruling_subject(ruling, &effect), *run = json_object_get(subject, "command");
    json_t *ordered =
        run ? json_pack("{s:{s:O, s:O, s:O}}", "command", "program",
                        json_object_get(run, "program"), "argv", json_object_get(run, "argv"),
                        "workdir", json_object_get(run, "workdir"))
            : json_pack("{s:O*}", "host", json_object_get(subject, "host"));
    json_object_update_missing(ordered, subject);
    return json_pack("{s:o}", effect_names[effect], ordered);
}

void amend_write_ruling(struct buf *out, const json_t *ruling)
{
    scoped_json json_t *authored = amend_as_authored(ruling);
    amend_write_value(out, authored);
}

/* Files */

/* libyaml counts characters, and not a byte order mark. */
static size_t offset_of(struct cursor text, unsigned line, unsigned column)
{
    size_t at = cursor_starts_with(text, UTF8_BOM) ? strlen(UTF8_BOM) : 0;
    for (; at < text.len && line > 1; at++)
        line -= text.data[at] == '\n';
    for (; at < text.len && column > 1; column--)
        at += text_utf8_len(text.data + at, text.len - at) ?: 1;
    return at;
}

static const struct tree *key_named(const struct tree *map, const char *name)
{
    for (size_t i = 0; map->kind == TREE_MAP && i < map->len; i += 2)
        if (strcmp(map->items[i]->text, name) == 0)
            return map->items[i];
    return NULL;
}

/* Where it opens, if it is in flow style; else 0. */
static size_t after_bracket(struct cursor text, const struct tree *node)
{
    size_t at = offset_of(text, node->at.line, node->at.column);
    return node->kind >= TREE_LIST && at < text.len &&
                   text.data[at] == (node->kind == TREE_LIST ? '[' : '{')
               ? at + 1
               : 0;
}

/* Says what to insert, and gives where. */
static size_t find_place(struct cursor text, const struct tree *root, const char *item,
                         struct buf *added)
{
    const char *feed = memchr(text.data, '\n', text.len);
    const char *end = feed && feed > text.data && feed[-1] == '\r' ? "\r\n" : "\n";
    const struct tree *key = key_named(root, "rules"), *list = tree_find(root, "rules");
    const struct tree *holder = list ?: root;
    size_t at = after_bracket(text, holder);
    if (at) {
        buf_printf(added, list ? "%s%s" : "rules: [%s]%s", item, holder->len > 0 ? ", " : "");
        return at;
    }
    at = key ? offset_of(text, key->at.line + 1, 1) : text.len;
    if (at > offset_of(text, 1, 1) && text.data[at - 1] != '\n')
        buf_add_text(added, end);
    int margin = root->kind == TREE_MAP ? (int)root->at.column - 1 : 0;
    if (!key)
        buf_printf(added, "%*srules:%s", margin, "", end);
    buf_printf(added, "%*s- %s%s", list && list->len > 0 ? (int)list->at.column - 1 : margin + 2,
               "", item, end);
    return at;
}

static bool same_tree(const struct tree *a, const struct tree *b)
{
    if (a->kind != b->kind || a->len != b->len || strcmp(a->text ?: "", b->text ?: "") != 0)
        return false;
    for (size_t i = 0; i < a->len; i++)
        if (!same_tree(a->items[i], b->items[i]))
            return false;
    return true;
}

/* The parser has the last word on whether the text went where it was meant to. */
static bool gained_only(const struct tree *old, const struct tree *new, const struct tree *item)
{
    const struct tree *were = tree_find(old, "rules"), *are = tree_find(new, "rules");
    if (!are || are->kind != TREE_LIST || new->len != old->len + (were ? 0 : 2) ||
        are->len != (were ? were->len : 0) + 1 || !same_tree(are->items[0], item))
        return false;
    for (size_t i = 0; were && i < were->len; i++)
        if (!same_tree(were->items[i], are->items[i + 1]))
            return false;
    for (size_t i = 0; i < old->len; i += 2) {
        const struct tree *value = tree_find(new, old->items[i]->text);
        if (!value || (value != are && !same_tree(old->items[i + 1], value)))
            return false;
    }
    return true;
}

bool amend_add_ruling(const char *file, struct cursor text, const json_t *ruling, struct buf *out,
                      struct error *err)
{
    scoped(layer_free) struct layer valid = { 0 };
    if (!layer_read(&valid, file, text, err))
        return false;
    scoped_buf struct buf item = { 0 }, added = { 0 };
    amend_write_ruling(&item, ruling);
    scoped_tree struct tree *old = tree_parse(file, text, err);
    if (!old)
        return false;
    size_t at = find_place(text, old, item.data, &added);
    buf_add(out, text.data, at);
    buf_add(out, added.data, added.len);
    buf_add(out, text.data + at, text.len - at);

    scoped_tree struct tree *wanted = tree_parse(file, buf_view(&item), err);
    scoped_tree struct tree *new = tree_parse(file, buf_view(out), err);
    if (wanted && new &&gained_only(old, new, wanted))
        return true;
    error_set(err, "save_refused", "Cordon finds no safe place for another rule in %s", file);
    return fail_hint(err, "add it to `rules` yourself: %s", item.data);
}
