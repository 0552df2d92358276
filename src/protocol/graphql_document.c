/* Two passes of one recursive descent. The first checks the grammar and notes where each
 * definition's selections start. The second reads the chosen operation again, and each fragment
 * that its root reaches once, collecting fields (GraphQL specification, 6.3.2). */
#include "protocol/graphql_document.h"

#include <string.h>

#include "base/buf.h"
#include "base/text.h"
#include "protocol/graphql_lexer.h"

struct definition {
    bool fragment;
    enum {
        UNVISITED,
        VISITING,
        VISITED
    } state;
    struct cursor type, name;
    const char *selections;
};

struct parser {
    struct cursor document, rest;
    struct graphql_token token; /* the next one */
    unsigned depth;
    struct definition *definitions; /* in the second pass: operations, then fragments, by name */
    size_t definition_count;
    struct graphql_operation *found;
    struct error *err;
};

bool graphql_malformed(struct error *err, const char *why)
{
    error_set(err, "graphql_malformed", "malformed GraphQL: %s", why);
    return fail_hint(err,
                     "Send a valid document, with operationName if it has several operations.");
}

static bool too_large(const struct parser *parser, int limit, const char *what)
{
    error_set(parser->err, "graphql_too_large", "a GraphQL document has more than %d %s", limit,
              what);
    return fail_hint(parser->err, "Split it into simpler requests.");
}

static bool unexpected(const struct parser *parser)
{
    scoped_buf struct buf why = { 0 };
    buf_printf(&why, "%s at byte %td",
               parser->token.kind == GRAPHQL_END ? "the document ends too soon" : "a syntax error",
               parser->token.text.data - parser->document.data);
    return graphql_malformed(parser->err, why.data);
}

/* Tokens */

static void seek(struct parser *parser, const char *at)
{
    parser->rest =
        (struct cursor){ at, parser->document.len - (size_t)(at - parser->document.data) };
    parser->token = graphql_next_token(&parser->rest);
}

static bool take(struct parser *parser, int kind)
{
    if (parser->token.kind != kind)
        return false;
    parser->token = graphql_next_token(&parser->rest);
    return true;
}

static bool take_word(struct parser *parser, const char *word)
{
    return cursor_is(parser->token.text, word) && take(parser, GRAPHQL_NAME);
}

static bool expect(struct parser *parser, int kind)
{
    return take(parser, kind) || unexpected(parser);
}

static bool expect_name(struct parser *parser, struct cursor *ret)
{
    *ret = parser->token.text;
    return expect(parser, GRAPHQL_NAME);
}

static bool descend(struct parser *parser)
{
    return ++parser->depth <= GRAPHQL_MAX_DEPTH ||
           too_large(parser, GRAPHQL_MAX_DEPTH, "levels of nesting");
}

/* Any number of items, and the bracket that closes them. */
static bool parse_items(struct parser *parser, bool (*item)(struct parser *), int closer)
{
    if (!descend(parser))
        return false;
    while (!take(parser, closer))
        if (!item(parser))
            return false;
    parser->depth--;
    return true;
}

/* One item or more in brackets. */
static bool parse_list(struct parser *parser, int opener, bool (*item)(struct parser *), int closer)
{
    return expect(parser, opener) && (parser->token.kind != closer || unexpected(parser)) &&
           parse_items(parser, item, closer);
}

/* What is checked and not kept */

static bool parse_argument(struct parser *parser);

static bool parse_value(struct parser *parser)
{
    if (take(parser, '['))
        return parse_items(parser, parse_value, ']');
    if (take(parser, '{'))
        return parse_items(parser, parse_argument, '}');
    if (take(parser, GRAPHQL_STRING) || take(parser, GRAPHQL_NUMBER))
        return true;
    take(parser, '$');
    return expect(parser, GRAPHQL_NAME);
}

static bool parse_argument(struct parser *parser)
{
    return expect(parser, GRAPHQL_NAME) && expect(parser, ':') && parse_value(parser);
}

static bool parse_arguments(struct parser *parser)
{
    return parser->token.kind != '(' || parse_list(parser, '(', parse_argument, ')');
}

static bool parse_directives(struct parser *parser)
{
    while (take(parser, '@'))
        if (!expect(parser, GRAPHQL_NAME) || !parse_arguments(parser))
            return false;
    return true;
}

static bool parse_type(struct parser *parser)
{
    size_t lists = 0;
    while (take(parser, '['))
        lists++;
    if (!expect(parser, GRAPHQL_NAME))
        return false;
    for (take(parser, '!'); lists > 0; lists--, take(parser, '!'))
        if (!expect(parser, ']'))
            return false;
    return true;
}

static bool parse_variable(struct parser *parser)
{
    take(parser, GRAPHQL_STRING); /* a description */
    return expect(parser, '$') && expect(parser, GRAPHQL_NAME) && expect(parser, ':') &&
           parse_type(parser) && (!take(parser, '=') || parse_value(parser)) &&
           parse_directives(parser);
}

/* Selections. `found` is set only at the root of the second pass. */

static bool parse_selection(struct parser *parser);

static bool parse_selections(struct parser *parser)
{
    return parse_list(parser, '{', parse_selection, '}');
}

static int compare_names(struct cursor a, struct cursor b)
{
    size_t common = a.len < b.len ? a.len : b.len;
    int order = common > 0 ? memcmp(a.data, b.data, common) : 0;
    return order != 0 ? order : (a.len > b.len) - (a.len < b.len);
}

static int compare_definitions(const void *left, const void *right)
{
    const struct definition *a = left, *b = right;
    return a->fragment != b->fragment ? a->fragment - b->fragment : compare_names(a->name, b->name);
}

static struct definition *find_definition(const struct parser *parser, bool fragment,
                                          struct cursor name)
{
    struct definition key = { .fragment = fragment, .name = name };
    return bsearch(&key, parser->definitions, parser->definition_count, sizeof key,
                   compare_definitions);
}

static bool collect_field(const struct parser *parser, struct cursor name)
{
    struct graphql_operation *found = parser->found;
    size_t low = 0;
    for (size_t high = found->field_count; low < high;) {
        size_t middle = (low + high) / 2;
        int order = compare_names(name, found->fields[middle]);
        if (order == 0)
            return true;
        if (order < 0)
            high = middle;
        else
            low = middle + 1;
    }
    if (found->field_count == GRAPHQL_MAX_ROOT_FIELDS)
        return too_large(parser, GRAPHQL_MAX_ROOT_FIELDS, "different root fields");
    memmove(&found->fields[low + 1], &found->fields[low],
            (found->field_count++ - low) * sizeof name);
    found->fields[low] = name;
    return true;
}

static bool collect_fragment(const struct parser *parser, struct cursor name)
{
    struct definition *fragment = find_definition(parser, true, name);
    if (!fragment)
        return graphql_malformed(parser->err, "a fragment is not defined");
    if (fragment->state == VISITING)
        return graphql_malformed(parser->err, "a fragment spreads itself");
    if (fragment->state == VISITED)
        return true;
    struct parser inner = *parser;
    seek(&inner, fragment->selections);
    fragment->state = VISITING;
    bool collected = parse_selections(&inner);
    fragment->state = VISITED;
    return collected;
}

static bool parse_spread(struct parser *parser)
{
    struct cursor name = parser->token.text;
    if (take_word(parser, "on"))
        return expect(parser, GRAPHQL_NAME) && parse_directives(parser) && parse_selections(parser);
    if (take(parser, GRAPHQL_NAME))
        return parse_directives(parser) && (!parser->found || collect_fragment(parser, name));
    return parse_directives(parser) && parse_selections(parser);
}

static bool parse_selection(struct parser *parser)
{
    if (take(parser, GRAPHQL_SPREAD))
        return parse_spread(parser);
    struct cursor name;
    if (!expect_name(parser, &name) || (take(parser, ':') && !expect_name(parser, &name)) ||
        !parse_arguments(parser) || !parse_directives(parser) ||
        (parser->found && !collect_field(parser, name)))
        return false;
    if (parser->token.kind != '{')
        return true;
    struct graphql_operation *found = move_ptr(&parser->found);
    bool parsed = parse_selections(parser);
    parser->found = found;
    return parsed;
}

/* Definitions */

static bool parse_heading(struct parser *parser, struct definition *ret)
{
    take(parser, GRAPHQL_STRING); /* a description */
    ret->type = parser->token.text;
    ret->fragment = take_word(parser, "fragment");
    if (ret->fragment)
        return (!cursor_is(parser->token.text, "on") || unexpected(parser)) &&
               expect_name(parser, &ret->name) && (take_word(parser, "on") || unexpected(parser)) &&
               expect(parser, GRAPHQL_NAME) && parse_directives(parser);
    if (!take_word(parser, "query") && !take_word(parser, "mutation") &&
        !take_word(parser, "subscription"))
        return unexpected(parser);
    return (parser->token.kind != GRAPHQL_NAME || expect_name(parser, &ret->name)) &&
           (parser->token.kind != '(' || parse_list(parser, '(', parse_variable, ')')) &&
           parse_directives(parser);
}

static bool parse_document(struct parser *parser, struct buf *definitions)
{
    seek(parser, parser->document.data);
    do {
        struct definition definition = { .type = CURSOR_OF("query") };
        if (parser->definition_count++ == GRAPHQL_MAX_DEFINITIONS)
            return too_large(parser, GRAPHQL_MAX_DEFINITIONS, "operations and fragments");
        if (parser->token.kind != '{' && !parse_heading(parser, &definition))
            return false;
        definition.selections = parser->token.text.data;
        if (!parse_selections(parser))
            return false;
        buf_add(definitions, &definition, sizeof definition);
    } while (parser->token.kind != GRAPHQL_END);
    parser->definitions = (struct definition *)definitions->data;
    return true;
}

/* Of two definitions with one name, a server that skips validation may take either. */
static bool sort_definitions(const struct parser *parser)
{
    struct definition *all = parser->definitions;
    qsort(all, parser->definition_count, sizeof *all, compare_definitions);
    for (size_t i = 1; i < parser->definition_count; i++)
        if (compare_definitions(&all[i - 1], &all[i]) == 0 ||
            (!all[i].fragment && cursor_empty(&all[0].name)))
            return graphql_malformed(parser->err, "definitions do not each have their own name");
    return true;
}

/* GraphQL specification, 6.1. */
static const struct definition *choose_operation(const struct parser *parser, struct cursor name)
{
    const struct definition *all = parser->definitions;
    if (!cursor_empty(&name))
        return find_definition(parser, false, name);
    return !all[0].fragment && (parser->definition_count == 1 || all[1].fragment) ? all : NULL;
}

bool graphql_find_operation(struct cursor document, struct cursor name,
                            struct graphql_operation *ret, struct error *err)
{
    if (cursor_empty(&document) || !text_is_utf8(document.data, document.len))
        return graphql_malformed(err, "the document is empty or not UTF-8");
    scoped_buf struct buf definitions = { 0 };
    struct parser parser = { .document = document, .err = err };
    if (!parse_document(&parser, &definitions) || !sort_definitions(&parser))
        return false;
    const struct definition *operation = choose_operation(&parser, name);
    if (!operation)
        return graphql_malformed(err, "operationName does not single out one operation");
    ret->type = operation->type;
    ret->name = operation->name;
    ret->field_count = 0;
    parser.found = ret;
    seek(&parser, operation->selections);
    return parse_selections(&parser);
}
