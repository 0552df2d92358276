#include "policy/tree.h"

#include <string.h>
#include <yaml.h>

#include "base/alloc.h"
#include "base/json.h"
#include "policy/pattern.h"

enum {
    NODE_WEIGHT = 16,
    FEW_KEYS = 16, /* are compared with each other sooner than they are indexed */
};

struct reader {
    yaml_parser_t parser;
    yaml_event_t event; /* the current one */
    const char *file;
    struct cursor text;
    struct tree *anchored; /* a list of what has been given a name */
    json_t *anchors;       /* name -> index in that list */
    struct tree_size spent;
    bool follows; /* other documents */
    struct error *err;
};

const struct tree *tree_find(const struct tree *map, const char *key)
{
    for (size_t i = 0; map && map->kind == TREE_MAP && i < map->len; i += 2)
        if (strcmp(map->items[i]->text, key) == 0)
            return map->items[i + 1];
    return NULL;
}

void error_set_origin(struct error *err, const struct origin *at, const char *hint)
{
    error_set_hint(err, "%s", hint);
    if (at->file)
        error_set_position(err, at->file, at->line, at->column);
}

void tree_release(struct tree **address)
{
    struct tree *tree = move_ptr(address);
    if (!tree || --tree->references > 0)
        return;
    for (size_t i = 0; i < tree->len; i++)
        tree_release(&tree->items[i]);
    free(tree->items);
    free(tree);
}

/* A scalar's text comes after it, in the same allocation. */
static struct tree *tree_new(enum tree_kind kind, struct origin at, struct cursor text)
{
    struct tree *tree = xcalloc(1, sizeof *tree + (text.data ? text.len + 1 : 0));
    *tree = (struct tree){ .kind = kind, .at = at, .references = 1 };
    if (text.data)
        tree->text = memcpy(tree + 1, text.data, text.len);
    return tree;
}

static struct tree *share(struct tree *tree)
{
    tree->references++;
    return tree;
}

static void append(struct tree *tree, struct tree *item)
{
    if ((tree->len & (tree->len - 1)) == 0)
        tree->items = xreallocarray(tree->items, 2 * tree->len + 1, sizeof(struct tree *));
    tree->items[tree->len++] = item;
    if (tree->height <= item->height)
        tree->height = item->height + 1;
}

static struct origin origin_of_mark(const struct reader *reader, yaml_mark_t mark)
{
    return (struct origin){ reader->file, (unsigned)mark.line + 1, (unsigned)mark.column + 1 };
}

static struct origin origin_of_offset(const struct reader *reader, size_t offset)
{
    struct origin at = { reader->file, 1, 1 };
    struct cursor before = { reader->text.data,
                             offset < reader->text.len ? offset : reader->text.len };
    for (struct cursor line; cursor_until(&before, '\n', &line);)
        at.line++;
    at.column += (unsigned)before.len;
    return at;
}

static bool fail_syntax(const struct reader *reader)
{
    const yaml_parser_t *parser = &reader->parser;
    const char *problem = parser->problem ?: "out of memory";
    if (parser->error == YAML_READER_ERROR) {
        struct origin at = origin_of_offset(reader, parser->problem_offset);
        return fail_at(reader->err, &at, "save the file as UTF-8, without control characters",
                       "this is not text: %s", problem);
    }
    struct origin at = origin_of_mark(reader, parser->problem_mark);
    return fail_at(reader->err, &at,
                   "use plain spaces, not tabs or no-break spaces, and quote a value that starts "
                   "with * or holds `: `",
                   "this is not valid YAML: %s%s%s", problem, parser->context ? " " : "",
                   parser->context ?: "");
}

static bool advance(struct reader *reader)
{
    yaml_event_delete(&reader->event);
    return yaml_parser_parse(&reader->parser, &reader->event) || fail_syntax(reader);
}

/* In the effective policy, where a path is percent-encoded and JSON escapes control characters. */
static size_t written_len(const char *text)
{
    size_t len = text[0] == '/' ? pattern_spelt_len(text) : strlen(text);
    for (; *text; text++)
        len += (uint8_t)*text < ' ' && *text != '\n' ? strlen("u0000") : 0;
    return len;
}

/* Any text may turn out to be a pattern, whose braces multiply it as aliases do. */
static size_t own_weight(const struct tree *tree)
{
    const char *text = tree->text ?: "";
    return (NODE_WEIGHT + written_len(text)) * pattern_count_choices(text);
}

static bool spend(struct reader *reader, size_t weight, uint32_t values, const struct origin *at)
{
    const char *what =
        reader->follows ? "with the policy's other files, the document" : "the document";
    if (weight > TREE_MAX_WEIGHT - reader->spent.weight)
        return fail_at(reader->err, at, "use fewer aliases and patterns with braces",
                       "%s is larger than %d MiB with its braces and aliases written out", what,
                       TREE_MAX_WEIGHT >> 20);
    if (values > TREE_MAX_VALUES - reader->spent.values)
        return fail_at(reader->err, at, "let one rule with a wildcard stand for several",
                       "%s has more than %d keys and values with its aliases written out", what,
                       TREE_MAX_VALUES);
    reader->spent.weight += (uint32_t)weight;
    reader->spent.values += values;
    return true;
}

static bool check_depth(const struct reader *reader, size_t depth, const struct origin *at)
{
    return depth <= TREE_MAX_DEPTH ||
           fail_at(reader->err, at, "check the indentation and the brackets",
                   "values are nested more than %d deep", TREE_MAX_DEPTH);
}

static bool read_scalar(const struct reader *reader, struct tree *tree)
{
    const char *text = (const char *)reader->event.data.scalar.value;
    if (strlen(text) != reader->event.data.scalar.length)
        return fail_at(reader->err, &tree->at, "remove it", "this value holds a NUL character");
    tree->quoted = reader->event.data.scalar.style != YAML_PLAIN_SCALAR_STYLE;
    if (!tree->quoted && (!text[0] || strcmp(text, "~") == 0 || strcasecmp(text, "null") == 0))
        tree->kind = TREE_NULL;
    return true;
}

/* Of the same key before the one at `at`, or 0. `lines` has those that were asked about, if any. */
static json_int_t earlier_line(const struct tree *map, size_t at, json_t *lines)
{
    const struct tree *key = map->items[at];
    for (size_t i = 0; !lines && i < at; i += 2)
        if (strcmp(map->items[i]->text, key->text) == 0)
            return map->items[i]->at.line;
    json_int_t line = json_get_integer(lines, key->text);
    if (lines)
        json_object_set_new_nocheck(lines, key->text, json_integer(key->at.line));
    return line;
}

static bool check_keys(const struct tree *map, struct error *err)
{
    scoped_json json_t *lines = map->len / 2 > FEW_KEYS ? json_object() : NULL;
    for (size_t i = 0; i < map->len; i += 2) {
        const struct tree *key = map->items[i];
        if (!key->text)
            return fail_at(err, &key->at, "write `key: value`", "a key must be text");
        if (!key->quoted && strcmp(key->text, "<<") == 0)
            return fail_at(err, &key->at, "write the keys out, or alias the whole value",
                           "YAML's merge key `<<` is not accepted");
        json_int_t first = earlier_line(map, i, lines);
        if (first)
            return fail_at(err, &key->at, "keep one of the two, or join their values",
                           "the key `%s` is repeated; it is first on line %lld", key->text, first);
    }
    return true;
}

static bool read_value(struct reader *reader, unsigned depth, struct tree **ret);

static bool read_items(struct reader *reader, unsigned depth, struct tree *tree)
{
    if (!check_depth(reader, depth + 1, &tree->at))
        return false;
    while (advance(reader)) {
        if (reader->event.type == YAML_SEQUENCE_END_EVENT)
            return true;
        if (reader->event.type == YAML_MAPPING_END_EVENT)
            return check_keys(tree, reader->err);
        struct tree *item;
        if (!read_value(reader, depth + 1, &item))
            return false;
        append(tree, item);
    }
    return false;
}

/* An anchor is known only once its value is complete, so no tree can hold itself. */
static bool read_alias(struct reader *reader, unsigned depth, struct tree **ret)
{
    struct origin at = origin_of_mark(reader, reader->event.start_mark);
    const char *name = (const char *)reader->event.data.alias.anchor;
    const json_t *index = json_object_get(reader->anchors, name);
    if (!index)
        return fail_at(reader->err, &at, "quote a value that starts with *",
                       "`*%s` is an alias, and no value before it has that name", name);
    struct tree *tree = reader->anchored->items[json_integer_value(index)];
    if (!spend(reader, tree->size.weight, tree->size.values, &at) ||
        !check_depth(reader, depth + tree->height, &at))
        return false;
    *ret = share(tree);
    return true;
}

struct properties {
    enum tree_kind kind;
    const yaml_char_t *anchor, *tag;
    struct cursor text;
};

static struct properties properties_of(const yaml_event_t *event)
{
    if (event->type == YAML_SCALAR_EVENT)
        return (struct properties){ TREE_TEXT,
                                    event->data.scalar.anchor,
                                    event->data.scalar.tag,
                                    { (const char *)event->data.scalar.value,
                                      event->data.scalar.length } };
    if (event->type == YAML_SEQUENCE_START_EVENT)
        return (struct properties){ TREE_LIST, event->data.sequence_start.anchor,
                                    event->data.sequence_start.tag };
    return (struct properties){ TREE_MAP, event->data.mapping_start.anchor,
                                event->data.mapping_start.tag };
}

static bool read_value(struct reader *reader, unsigned depth, struct tree **ret)
{
    if (reader->event.type == YAML_ALIAS_EVENT)
        return read_alias(reader, depth, ret);

    struct properties given = properties_of(&reader->event);
    scoped_free char *anchor = given.anchor ? xstrdup((const char *)given.anchor) : NULL;
    scoped_tree struct tree *tree =
        tree_new(given.kind, origin_of_mark(reader, reader->event.start_mark), given.text);
    if (given.tag)
        return fail_at(reader->err, &tree->at, "remove it, or quote a value that starts with !",
                       "YAML tags are not accepted");

    struct tree_size before = reader->spent;
    if (!(given.kind == TREE_TEXT ? read_scalar(reader, tree) : read_items(reader, depth, tree)) ||
        !spend(reader, own_weight(tree), 1, &tree->at))
        return false;
    tree->size = (struct tree_size){ reader->spent.weight - before.weight,
                                     reader->spent.values - before.values };
    if (anchor) {
        json_object_set_new_nocheck(reader->anchors, anchor,
                                    json_integer((json_int_t)reader->anchored->len));
        append(reader->anchored, share(tree));
    }
    *ret = move_ptr(&tree);
    return true;
}

/* A stray `---` makes an empty document, which does no harm. */
static bool read_stream(struct reader *reader, struct tree **root)
{
    while (advance(reader)) {
        if (reader->event.type == YAML_STREAM_END_EVENT)
            return true;
        if (reader->event.type != YAML_DOCUMENT_START_EVENT)
            continue;
        scoped_tree struct tree *document = NULL;
        if (!advance(reader) || !read_value(reader, 0, &document))
            return false;
        if (document->kind == TREE_NULL)
            continue;
        if ((*root)->kind != TREE_NULL)
            return fail_at(reader->err, &document->at, "remove the `---`, or use two files",
                           "the file holds a second YAML document");
        tree_release(root);
        *root = move_ptr(&document);
    }
    return false;
}

/* libyaml takes time in the square of the number of %TAG lines, before it gives us any event. The
 * second spelling is UTF-16's. */
static bool check_text(const struct reader *reader)
{
    struct cursor text = reader->text;
    struct origin start = { reader->file, 1, 1 };
    if (text.len > TREE_MAX_BYTES)
        return fail_at(reader->err, &start, "split the file", "the file is larger than %d MiB",
                       TREE_MAX_BYTES >> 20);
    const char *directive =
        memmem(text.data, text.len, "%TAG", 4) ?: memmem(text.data, text.len, "%\0T\0A\0G", 7);
    if (!directive)
        return true;
    struct origin at = origin_of_offset(reader, (size_t)(directive - text.data));
    return fail_at(reader->err, &at, "remove it", "YAML's %%TAG is not accepted");
}

struct tree *tree_parse_next(const char *file, struct cursor text, struct tree_size *spent,
                             struct error *err)
{
    struct origin start = { file, 1, 1 };
    scoped_tree struct tree *root = tree_new(TREE_NULL, start, (struct cursor){ 0 });
    if (cursor_empty(&text))
        return move_ptr(&root);

    scoped_tree struct tree *anchored = tree_new(TREE_LIST, start, (struct cursor){ 0 });
    scoped_json json_t *anchors = json_object();
    struct reader reader = {
        .file = file,
        .text = text,
        .anchored = anchored,
        .anchors = anchors,
        .spent = *spent,
        .follows = spent->values > 0,
        .err = err,
    };
    if (!yaml_parser_initialize(&reader.parser))
        abort(); /* out of memory, as in base/alloc.h */
    yaml_parser_set_input_string(&reader.parser, (const unsigned char *)text.data, text.len);
    bool read = check_text(&reader) && read_stream(&reader, &root);
    yaml_event_delete(&reader.event);
    yaml_parser_delete(&reader.parser);
    *spent = reader.spent;
    return read ? move_ptr(&root) : NULL;
}

struct tree *tree_parse(const char *file, struct cursor text, struct error *err)
{
    return tree_parse_next(file, text, &(struct tree_size){ 0 }, err);
}
