#include "proxy/pipeline/h2_fields.h"

void h2_list_add(struct buf *list, struct cursor name, struct cursor value)
{
    if (list->len > HTTP_MAX_HEAD)
        return;
    value = http_trimmed(value);
    buf_add(list, name.data, name.len);
    buf_add(list, "", 1);
    buf_add(list, value.data, value.len);
    buf_add(list, "", 1);
}

static bool next_field(struct cursor *list, struct http_field *ret)
{
    return cursor_until(list, '\0', &ret->name) && cursor_until(list, '\0', &ret->value);
}

/* RFC 9113, 8.2.3: one field again, at the end of the list, which has the room. */
static struct cursor join_cookies(struct buf *list, struct cursor fields)
{
    size_t start = list->len;
    for (struct http_field field; next_field(&fields, &field);) {
        if (!http_text_is(field.name, "cookie"))
            continue;
        if (list->len > start)
            buf_add_text(list, "; ");
        buf_add(list, field.value.data, field.value.len);
    }
    return (struct cursor){ list->data + start, list->len - start };
}

/* nghttp2 has checked that these are in their place, and that the numbers are numbers. */
static bool take_special(struct h2_block *block, const struct http_field *field)
{
    struct http_head *head = &block->head;
    if (http_text_is(field->name, "content-length")) {
        head->has_length = true;
        head->content_length = strtoull(field->value.data, NULL, 10);
    } else if (http_text_is(field->name, ":status")) {
        head->status = (unsigned)strtoul(field->value.data, NULL, 10);
    } else if (http_text_is(field->name, ":method")) {
        head->method = field->value;
    } else if (http_text_is(field->name, ":path")) {
        head->target = field->value;
    } else if (http_text_is(field->name, ":authority")) {
        block->authority = field->value;
    }
    return field->name.data[0] == ':';
}

static bool read_fields(struct buf *list, struct h2_block *block, struct error *err)
{
    if (list->len > HTTP_MAX_HEAD)
        return http_too_large(err, HTTP_MAX_HEAD, "bytes");
    const char *end = buf_reserve(list, list->len);
    const struct cursor all = { end - list->len, list->len };
    struct cursor rest = all;
    bool has_cookie = false;
    for (struct http_field field; next_field(&rest, &field);) {
        bool cookie = http_text_is(field.name, "cookie");
        if (!http_is_field_text(field.value))
            return http_malformed(err, "a header value holds a control character");
        if (take_special(block, &field) || (cookie && has_cookie))
            continue;
        has_cookie |= cookie;
        if (!http_add_field(&block->head, field.name,
                            cookie ? join_cookies(list, all) : field.value))
            return http_too_large(err, HTTP_MAX_FIELDS, "fields");
    }
    return true;
}

void h2_list_read(struct buf *list, struct h2_block *ret, struct error *err)
{
    memset(&ret->head, 0, offsetof(struct http_head, fields));
    ret->head.minor_version = 1;
    ret->authority = (struct cursor){ 0 };
    ret->fault = read_fields(list, ret, err) ? NULL : err;
}

/* nghttp2 puts names in lower case as it copies them. */
static void add(struct h2_fields *fields, struct cursor name, struct cursor value)
{
    fields->items[fields->count++] =
        (nghttp2_nv){ (uint8_t *)name.data, (uint8_t *)value.data, name.len, value.len };
}

void h2_fields_from(struct h2_fields *ret, const struct http_head *head, const char *scheme)
{
    ret->count = 0;
    if (scheme) {
        add(ret, HTTP_TEXT(":method"), head->method);
        add(ret, HTTP_TEXT(":scheme"), cursor_of(scheme));
        add(ret, HTTP_TEXT(":authority"), *http_find_field(head, "host"));
        add(ret, HTTP_TEXT(":path"), head->target);
    } else if (head->status > 0) {
        add(ret, HTTP_TEXT(":status"), http_digits(ret->digits[0] + 20, head->status, 10));
    }
    for (size_t i = 0; i < head->field_count; i++) {
        const struct http_field *field = &head->fields[i];
        if (!http_text_is(field->name, "host") && !http_text_is(field->name, "content-length"))
            add(ret, field->name, field->value);
    }
    if (head->has_length)
        add(ret, HTTP_TEXT("content-length"),
            http_digits(ret->digits[1] + 20, head->content_length, 10));
}
