#include "protocol/classifier.h"

#include <ctype.h>
#include <inttypes.h>
#include <string.h>

#include "base/alloc.h"

struct classify_block {
    struct classify_block *next;
    max_align_t data[];
};

void classification_free(struct classification *found)
{
    while (found->blocks) {
        struct classify_block *block = found->blocks;
        found->blocks = block->next;
        free(block);
    }
    *found = (struct classification){ 0 };
}

void *reading_alloc(struct reading *reading, size_t size)
{
    struct classify_block *block = xreallocarray(NULL, 1, sizeof *block + size);
    block->next = reading->found->blocks;
    reading->found->blocks = block;
    return block->data;
}

/* A list starts in its one built-in item, and doubles whenever its length is a power of two. */
static void *make_room(struct reading *reading, void *list, void *first, size_t count, size_t size)
{
    if (count == 0)
        return first;
    if (count & (count - 1))
        return list;
    return memcpy(reading_alloc(reading, 2 * count * size), list, count * size);
}

bool reading_add(struct reading *reading, struct operation operation)
{
    struct classification *found = reading->found;
    if (found->count == CLASSIFY_MAX_OPERATIONS) {
        error_set(reading->err, "operations_too_many", "a request has more than %d operations",
                  CLASSIFY_MAX_OPERATIONS);
        return fail_hint(reading->err, "Send smaller batches.");
    }
    found->operations = make_room(reading, found->operations, &found->first_operation, found->count,
                                  sizeof operation);
    found->operations[found->count++] = operation;
    return true;
}

bool reading_add_http(struct reading *reading, enum operation_kind kind)
{
    return reading_add(reading,
                       (struct operation){ kind, reading->input->head->method, reading->path });
}

void reading_add_id(struct reading *reading, struct cursor id)
{
    struct classification *found = reading->found;
    found->ids = make_room(reading, found->ids, &found->first_id, found->id_count, sizeof id);
    found->ids[found->id_count++] = id;
}

struct cursor reading_string(struct reading *reading, const struct json_span *string)
{
    return json_scan_string(string,
                            string->escaped ? reading_alloc(reading, string->text.len) : NULL);
}

struct cursor reading_decode(struct reading *reading, struct cursor text)
{
    if (cursor_empty(&text) ||
        (!memchr(text.data, '%', text.len) && !memchr(text.data, '+', text.len)))
        return text;
    return target_query_decode(text, reading_alloc(reading, text.len));
}

bool reading_each_json(struct reading *reading, const struct json_pick *picks, size_t count,
                       struct json_span *spans,
                       bool (*read)(struct reading *, const struct json_span *))
{
    if (!json_scan(reading->input->body, picks, count, spans, reading->err))
        return false;
    struct cursor rest = spans[0].text;
    struct json_span element;
    /* An empty array is no batch, and is left for `read` to refuse. */
    if (spans[0].kind != JSON_KIND_ARRAY || !json_scan_element(&rest, &element))
        return read(reading, spans);
    reading->found->batch = true;
    do {
        if (!json_scan(element.text, picks, count, spans, reading->err) || !read(reading, spans))
            return false;
    } while (json_scan_element(&rest, &element));
    return true;
}

bool reading_method_is(const struct reading *reading, const char *method)
{
    return cursor_is(reading->input->head->method, method);
}

/* What comes before the next `delimiter`, or else all there is. */
static struct cursor take_item(struct cursor *list, char delimiter)
{
    struct cursor item = *list;
    if (!cursor_until(list, delimiter, &item))
        list->len = 0;
    return http_trimmed(item);
}

static bool field_lists(const struct http_head *head, const char *name, const char *word)
{
    for (struct cursor list = http_field_value(head, name); list.len > 0;) {
        struct cursor item = take_item(&list, ',');
        if (http_text_is(take_item(&item, ';'), word))
            return true;
    }
    return false;
}

bool reading_opens_stream(const struct reading *reading)
{
    const struct http_head *head = reading->input->head;
    return reading_method_is(reading, "GET") && (field_lists(head, "accept", "text/event-stream") ||
                                                 field_lists(head, "upgrade", "websocket"));
}

/* Express decodes a body that says charset=utf-7, in which `+ACI-` is a quote. */
bool reading_body_is(const struct reading *reading, const char *type)
{
    if (!reading->fields[FIELD_CONTENT_TYPE])
        return false;
    struct cursor rest = *reading->fields[FIELD_CONTENT_TYPE];
    if (!http_text_is(take_item(&rest, ';'), type))
        return false;
    rest = http_trimmed(rest);
    return cursor_empty(&rest) || http_text_is(rest, "charset=utf-8") ||
           http_text_is(rest, "charset=\"utf-8\"") || http_text_is(rest, "charset=utf8");
}

/* ASP.NET ignores case. Express and Rails read `[word]` and `word[key]` as `word`. PHP drops
 * leading spaces, stops at NUL, and turns a dot into an underscore. */
bool parameter_resembles(struct cursor name, const char *word)
{
    size_t at = 0;
    while (at < name.len && strchr(" []", name.data[at]))
        at++;
    for (; *word; word++, at++)
        if (at == name.len || (tolower((uint8_t)name.data[at]) != tolower((uint8_t)*word) &&
                               !(*word == '_' && strchr(". ", name.data[at]))))
            return false;
    return at == name.len || strchr("[]", name.data[at]);
}

bool reading_ambiguous(const struct reading *reading, const char *why)
{
    error_set(reading->err, "request_ambiguous", "servers read this request in different ways: %s",
              why);
    return fail_hint(reading->err, "Say what is asked for once, in the protocol's usual place.");
}

bool reading_unreadable(const struct reading *reading, const char *why)
{
    error_set(reading->err, "request_unreadable", "the rules cannot read this request: %s", why);
    return fail_hint(reading->err, "POST it uncompressed, in UTF-8, as application/json.");
}

static void set_text(json_t *object, const char *key, const char *text)
{
    if (text && text[0])
        json_object_set_new(object, key, json_escaped(text));
}

json_t *refusal_message(const struct refusal *refusal)
{
    scoped_buf struct buf text = { 0 };
    buf_printf(&text, "%s (", refusal->message);
    if (refusal->rule)
        buf_printf(&text, "rule %s, ", refusal->rule);
    if (refusal->layer)
        buf_printf(&text, "layer %s, ", refusal->layer);
    buf_printf(&text, "revision %" PRIu64 ")", refusal->revision);
    return json_escaped(text.data);
}

json_t *refusal_details(const struct refusal *refusal)
{
    json_t *details =
        json_pack("{ss so}", "code", refusal->code, "message", json_escaped(refusal->message));
    set_text(details, "hint", refusal->hint);
    set_text(details, "rule", refusal->rule);
    set_text(details, "layer", refusal->layer);
    json_object_set_new(details, "revision", json_integer((json_int_t)refusal->revision));
    return details;
}
