#include "http/head.h"

/* A head in the making, and what has no place in the result. */
struct reading {
    struct http_head *head;
    bool has_host;
};

static const bool token_bytes[256] = {
    ['0' ... '9'] = true, ['A' ... 'Z'] = true, ['a' ... 'z'] = true, ['#' ... '\''] = true,
    ['!'] = true,         ['*'] = true,         ['+'] = true,         ['-'] = true,
    ['.'] = true,         ['^'] = true,         ['_'] = true,         ['`'] = true,
    ['|'] = true,         ['~'] = true,
};

size_t http_token_len(struct cursor in)
{
    size_t len = 0;
    while (len < in.len && token_bytes[(uint8_t)in.data[len]])
        len++;
    return len;
}

bool http_malformed(struct error *err, const char *why)
{
    error_set(err, "http_malformed", "malformed HTTP: %s", why);
    return fail_hint(err, "Send HTTP/1.1 as RFC 9112 defines it.");
}

bool http_too_large(struct error *err, int limit, const char *unit)
{
    error_set(err, "http_too_large", "an HTTP head has more than %d %s", limit, unit);
    return fail_hint(err, "Send fewer or shorter header fields.");
}

/* Whether any of eight bytes is below a space, or DEL. Most of a head passes through here. */
static bool word_has_control(uint64_t word)
{
    const uint64_t ones = 0x0101010101010101, highs = 0x80 * ones;
    uint64_t del = word ^ (0x7f * ones);
    return (((word - ' ' * ones) & ~word) | ((del - ones) & ~del)) & highs;
}

bool http_is_field_text(struct cursor text)
{
    size_t at = 0;
    for (uint64_t word; at + sizeof word <= text.len; at += sizeof word) {
        memcpy(&word, text.data + at, sizeof word);
        if (word_has_control(word))
            break;
    }
    for (; at < text.len; at++) {
        uint8_t byte = (uint8_t)text.data[at];
        if ((byte < ' ' && byte != '\t') || byte == 0x7f)
            return false;
    }
    return true;
}

static bool is_blank(char byte)
{
    return byte == ' ' || byte == '\t';
}

struct cursor http_trimmed(struct cursor text)
{
    while (text.len > 0 && is_blank(text.data[0]))
        text = (struct cursor){ text.data + 1, text.len - 1 };
    while (text.len > 0 && is_blank(text.data[text.len - 1]))
        text.len--;
    return text;
}

static bool take(struct cursor *in, const char *literal)
{
    size_t len = strlen(literal);
    return in->len >= len && memcmp(in->data, literal, len) == 0 && cursor_skip(in, len);
}

static bool take_token(struct cursor *in, struct cursor *ret)
{
    return cursor_slice(in, http_token_len(*in), ret) && ret->len > 0;
}

static bool take_version(struct cursor *in, unsigned *ret_minor)
{
    *ret_minor = take(in, "HTTP/1.1");
    return *ret_minor == 1 || take(in, "HTTP/1.0");
}

/* Eighteen digits cannot overflow, here or in a peer that keeps lengths signed. */
static bool to_decimal(struct cursor text, uint64_t *ret)
{
    if (text.len == 0 || text.len > 18)
        return false;
    *ret = 0;
    for (size_t i = 0; i < text.len; i++) {
        if (text.data[i] < '0' || text.data[i] > '9')
            return false;
        *ret = *ret * 10 + (uint64_t)(text.data[i] - '0');
    }
    return true;
}

/* RFC 9112, 3. Bytes above ASCII pass in the target, since common clients leave them in queries. */
static bool read_request_line(struct cursor line, struct http_head *head, struct error *err)
{
    if (!take_token(&line, &head->method) || !take(&line, " "))
        return http_malformed(err, "the request does not start with a method and one space");
    if (!cursor_until(&line, ' ', &head->target) || cursor_empty(&head->target) ||
        !http_is_field_text(head->target) || memchr(head->target.data, '\t', head->target.len))
        return http_malformed(err, "the request target is missing or holds a control character");
    if (!take_version(&line, &head->minor_version) || !cursor_empty(&line))
        return http_malformed(err, "the request line does not end in HTTP/1.1 or HTTP/1.0");
    return true;
}

/* RFC 9112, 4. Servers do omit the space before an empty reason, and that has one reading. */
static bool read_status_line(struct cursor line, struct http_head *head, struct error *err)
{
    struct cursor digits;
    uint64_t status;
    if (!take_version(&line, &head->minor_version) || !take(&line, " "))
        return http_malformed(err, "the response does not start with HTTP/1.1 or HTTP/1.0");
    if (!cursor_slice(&line, 3, &digits) || !to_decimal(digits, &status) || status < 100 ||
        !(cursor_empty(&line) || take(&line, " ")) || !http_is_field_text(line))
        return http_malformed(err, "the status is not three digits and a reason");
    head->status = (unsigned)status;
    head->reason = line;
    return true;
}

/* RFC 9112, 5.1 and 5.2: no space before the colon, and no folded line. */
bool http_parse_field(struct cursor line, struct http_field *ret, struct error *err)
{
    if (!take_token(&line, &ret->name) || !take(&line, ":"))
        return http_malformed(err, "a header line is not a name followed at once by a colon");
    if (!http_is_field_text(line))
        return http_malformed(err, "a header value holds a control character");
    ret->value = http_trimmed(line);
    return true;
}

/* RFC 9112, 6.1, 6.3 and 3.2, taking the refusal wherever they offer a choice. */
static bool note_field(struct reading *reading, const struct http_field *field, struct error *err)
{
    struct http_head *head = reading->head;
    if (http_text_is(field->name, "content-length")) {
        if (head->has_length || !to_decimal(field->value, &head->content_length))
            return http_malformed(err, "Content-Length is repeated or is not a number");
        head->has_length = true;
    } else if (http_text_is(field->name, "transfer-encoding")) {
        if (head->chunked || head->minor_version == 0 || !http_text_is(field->value, "chunked"))
            return http_malformed(err, "Transfer-Encoding is not a single `chunked` in HTTP/1.1");
        head->chunked = true;
    } else if (http_text_is(field->name, "host")) {
        if (reading->has_host)
            return http_malformed(err, "Host is repeated");
        reading->has_host = true;
    }
    if (head->chunked && head->has_length)
        return http_malformed(err, "both Content-Length and Transfer-Encoding are present");
    return true;
}

static bool add_field(struct reading *reading, struct cursor line, struct error *err)
{
    struct http_head *head = reading->head;
    if (head->field_count == HTTP_MAX_FIELDS)
        return http_too_large(err, HTTP_MAX_FIELDS, "fields");
    struct http_field *field = &head->fields[head->field_count++];
    return http_parse_field(line, field, err) && note_field(reading, field, err);
}

static bool drop_cr(struct cursor *line, struct error *err)
{
    if (line->len == 0 || line->data[line->len - 1] != '\r')
        return http_malformed(err, "a line ends in LF without CR");
    line->len--;
    return true;
}

static enum http_parse parse(struct cursor in, struct http_head *head, struct error *err,
                             bool (*read_start)(struct cursor, struct http_head *, struct error *))
{
    struct reading reading = { .head = head };
    struct cursor rest = { in.data, in.len < HTTP_MAX_HEAD ? in.len : HTTP_MAX_HEAD }, line;
    memset(head, 0, offsetof(struct http_head, fields));
    for (bool first = true; cursor_until(&rest, '\n', &line); first = false) {
        if (!drop_cr(&line, err))
            return HTTP_INVALID;
        if (!first && cursor_empty(&line)) {
            head->len = (size_t)(rest.data - in.data);
            return HTTP_COMPLETE;
        }
        if (!(first ? read_start(line, head, err) : add_field(&reading, line, err)))
            return HTTP_INVALID;
    }
    return in.len < HTTP_MAX_HEAD || http_too_large(err, HTTP_MAX_HEAD, "bytes") ? HTTP_PARTIAL
                                                                                 : HTTP_INVALID;
}

enum http_parse http_parse_request(struct cursor in, struct http_head *ret, struct error *err)
{
    return parse(in, ret, err, read_request_line);
}

enum http_parse http_parse_response(struct cursor in, struct http_head *ret, struct error *err)
{
    return parse(in, ret, err, read_status_line);
}

const char *http_reason(unsigned status)
{
    static const struct {
        unsigned status;
        char text[32];
    } reasons[] = {
        { 100, "Continue" },
        { 101, "Switching Protocols" },
        { 200, "OK" },
        { 201, "Created" },
        { 202, "Accepted" },
        { 204, "No Content" },
        { 400, "Bad Request" },
        { 401, "Unauthorized" },
        { 403, "Forbidden" },
        { 404, "Not Found" },
        { 405, "Method Not Allowed" },
        { 408, "Request Timeout" },
        { 409, "Conflict" },
        { 411, "Length Required" },
        { 413, "Content Too Large" },
        { 422, "Unprocessable Content" },
        { 426, "Upgrade Required" },
        { 429, "Too Many Requests" },
        { 431, "Request Header Fields Too Large" },
        { 500, "Internal Server Error" },
        { 501, "Not Implemented" },
        { 502, "Bad Gateway" },
        { 503, "Service Unavailable" },
        { 504, "Gateway Timeout" },
    };
    for (size_t i = 0; i < ARRAY_LEN(reasons); i++)
        if (reasons[i].status == status)
            return reasons[i].text;
    return "";
}
