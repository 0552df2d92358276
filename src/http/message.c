#include "http/message.h"

/* Takes the next member off a list of tokens, without its parameters. */
static bool next_token(struct cursor *list, struct cursor *ret)
{
    while (!cursor_empty(list) && http_token_len(*list) == 0)
        *list = (struct cursor){ list->data + 1, list->len - 1 };
    return cursor_slice(list, http_token_len(*list), ret) && ret->len > 0;
}

static bool list_has(struct cursor list, struct cursor word)
{
    for (struct cursor token; next_token(&list, &token);)
        if (cursor_equal_folded(token, word))
            return true;
    return false;
}

static unsigned idle_seconds(struct cursor list)
{
    struct cursor token = { 0 };
    while (!http_text_is(token, "timeout"))
        if (!next_token(&list, &token))
            return 0;
    unsigned seconds = 0;
    if (next_token(&list, &token) && token.len < 6)
        for (size_t i = 0; i < token.len && token.data[i] >= '0' && token.data[i] <= '9'; i++)
            seconds = seconds * 10 + (unsigned)(token.data[i] - '0');
    return seconds;
}

/* Only Upgrade and TE, which have to be named, are left to speak for themselves. */
static void read_connection(struct http_head *head, struct cursor list, struct http_hop *hop,
                            bool named[HTTP_MAX_FIELDS])
{
    for (struct cursor token; next_token(&list, &token);) {
        if (http_text_is(token, "close"))
            hop->close = true;
        else if (http_text_is(token, "keep-alive"))
            hop->keep_alive = true;
        else if (!http_text_is(token, "upgrade") && !http_text_is(token, "te"))
            for (size_t i = 0; i < head->field_count; i++)
                named[i] |= cursor_equal_folded(head->fields[i].name, token);
    }
}

static bool is_hop_field(struct cursor name)
{
    return http_text_is(name, "connection") || http_text_is(name, "keep-alive") ||
           http_text_is(name, "transfer-encoding") || http_text_is(name, "proxy-connection") ||
           http_text_is(name, "http2-settings");
}

struct http_hop http_take_hop_fields(struct http_head *head)
{
    struct http_hop hop = { 0 };
    bool named[HTTP_MAX_FIELDS] = { 0 }, may_upgrade = false, upgrades = false;
    for (size_t i = 0; i < head->field_count; i++) {
        const struct http_field *field = &head->fields[i];
        if (http_text_is(field->name, "connection")) {
            read_connection(head, field->value, &hop, named);
            may_upgrade |= list_has(field->value, HTTP_TEXT("upgrade"));
        } else if (http_text_is(field->name, "keep-alive")) {
            hop.idle_seconds = idle_seconds(field->value);
        }
    }
    /* RFC 9110, 7.8 */
    may_upgrade &= head->minor_version > 0 && (head->status == 0 || head->status == 101);

    size_t kept = 0;
    for (size_t i = 0; i < head->field_count; i++) {
        struct http_field field = head->fields[i];
        bool keep = !named[i] && !is_hop_field(field.name);
        if (http_text_is(field.name, "upgrade")) {
            keep = may_upgrade && !http_text_is(field.value, "h2c");
            upgrades |= keep;
        } else if (http_text_is(field.name, "te")) {
            keep = list_has(field.value, HTTP_TEXT("trailers"));
            field.value = HTTP_TEXT("trailers");
        }
        if (keep)
            head->fields[kept++] = field;
    }
    if (upgrades) /* in the room that Connection left */
        head->fields[kept++] = (struct http_field){ HTTP_TEXT("Connection"), HTTP_TEXT("Upgrade") };
    head->field_count = kept;
    return hop;
}

static char *put(char *at, struct cursor text)
{
    return text.len > 0 ? mempcpy(at, text.data, text.len) : at;
}

static struct cursor keep_text(char **at, struct cursor text)
{
    struct cursor kept = { *at, text.len };
    *at = put(*at, text);
    return kept;
}

static size_t fields_len(const struct http_head *head)
{
    size_t len = 0;
    for (size_t i = 0; i < head->field_count; i++)
        len += head->fields[i].name.len + head->fields[i].value.len;
    return len;
}

void http_head_copy(struct http_head *to, const struct http_head *from, struct buf *storage)
{
    size_t len = from->method.len + from->target.len + from->reason.len + fields_len(from);
    storage->len = 0;
    char *at = buf_reserve(storage, len);
    memcpy(to, from, offsetof(struct http_head, fields));
    to->method = keep_text(&at, from->method);
    to->target = keep_text(&at, from->target);
    to->reason = keep_text(&at, from->reason);
    for (size_t i = 0; i < from->field_count; i++) {
        to->fields[i].name = keep_text(&at, from->fields[i].name);
        to->fields[i].value = keep_text(&at, from->fields[i].value);
    }
    buf_commit(storage, len);
}

bool http_add_field(struct http_head *head, struct cursor name, struct cursor value)
{
    if (head->field_count == HTTP_MAX_FIELDS)
        return false;
    head->fields[head->field_count++] = (struct http_field){ name, value };
    return true;
}

void http_remove_field(struct http_head *head, const char *name)
{
    size_t kept = 0;
    for (size_t i = 0; i < head->field_count; i++)
        if (!http_text_is(head->fields[i].name, name))
            head->fields[kept++] = head->fields[i];
    head->field_count = kept;
}

bool http_response_has_content(unsigned status, bool to_head_request)
{
    return !to_head_request && status >= 200 && status != 204 && status != 304;
}

bool http_is_idempotent(struct cursor method)
{
    static const char *const methods[] = { "GET", "HEAD", "OPTIONS", "TRACE", "PUT", "DELETE" };
    for (size_t i = 0; i < ARRAY_LEN(methods); i++)
        if (http_text_is(method, methods[i]))
            return true;
    return false;
}

struct cursor http_digits(char *end, uint64_t value, unsigned base)
{
    char *at = end;
    do
        *--at = "0123456789abcdef"[value % base];
    while (value /= base);
    return (struct cursor){ at, (size_t)(end - at) };
}

void http_write_fields(struct buf *out, const struct http_head *head)
{
    char *start = buf_reserve(out, fields_len(head) + 4 * head->field_count), *at = start;
    for (size_t i = 0; i < head->field_count; i++) {
        const struct http_field *field = &head->fields[i];
        if (http_text_is(field->name, "content-length"))
            continue;
        at = put(put(at, field->name), HTTP_TEXT(": "));
        at = put(put(at, field->value), HTTP_TEXT("\r\n"));
    }
    buf_commit(out, (size_t)(at - start));
}

static void write_start_line(struct buf *out, const struct http_head *head)
{
    char digits[20];
    struct cursor reason = head->reason;
    if (head->status > 0 && cursor_empty(&reason))
        reason = cursor_of(http_reason(head->status));
    char *start = buf_reserve(out, head->method.len + head->target.len + reason.len + 32);
    char *at = start;
    if (head->status > 0) {
        at = put(put(at, HTTP_TEXT("HTTP/1.1 ")), http_digits(digits + 20, head->status, 10));
        at = put(put(at, HTTP_TEXT(" ")), reason);
    } else {
        at = put(put(at, head->method), HTTP_TEXT(" "));
        at = put(put(at, head->target), HTTP_TEXT(" HTTP/1.1"));
    }
    buf_commit(out, (size_t)(put(at, HTTP_TEXT("\r\n")) - start));
}

void http_write_head(struct buf *out, const struct http_head *head, bool chunked)
{
    write_start_line(out, head);
    http_write_fields(out, head);
    char digits[20], *start = buf_reserve(out, 48), *at = start;
    if (head->has_length) {
        at = put(at, HTTP_TEXT("Content-Length: "));
        at = put(put(at, http_digits(digits + 20, head->content_length, 10)), HTTP_TEXT("\r\n"));
    } else if (chunked) {
        at = put(at, HTTP_TEXT("Transfer-Encoding: chunked\r\n"));
    }
    buf_commit(out, (size_t)(at - start));
}
