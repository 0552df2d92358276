/* Shows test_parsers.py how Cordon's parsers read its samples. Each is a line of hex on stdin, and
 * gets a line of JSON, null if it is refused. Bytes are shown in hex too. */
#include <stdio.h>

#include "base/alloc.h"
#include "base/json.h"
#include "base/text.h"
#include "http/chunked.h"
#include "protocol/graphql_document.h"

static struct error err;

static json_t *hex(struct cursor bytes)
{
    scoped_free char *text = xcalloc(2 * bytes.len + 1, 1);
    text_hex(text, bytes.data, bytes.len);
    return json_string(text);
}

static bool read_body(const struct http_head *head, struct cursor *in, struct buf *body)
{
    struct cursor line, data;
    uint64_t len = head->content_length;
    for (enum http_chunked state = head->chunked ? HTTP_CHUNK_SIZE : HTTP_CHUNK_DONE;;) {
        if (!cursor_slice(in, len, &data))
            return false;
        buf_add(body, data.data, data.len);
        if (state == HTTP_CHUNK_DONE)
            return true;
        if (!cursor_until(in, '\n', &line) ||
            !http_chunked_line(&state, (struct cursor){ line.data, line.len + 1 }, &len, &err))
            return false;
    }
}

/* Requests, one after another to the very end. */
static json_t *read_http(struct cursor in)
{
    scoped_json json_t *requests = json_array();
    while (in.len > 0) {
        struct http_head head;
        scoped_buf struct buf body = { 0 };
        if (http_parse_request(in, &head, &err) != HTTP_COMPLETE || !cursor_skip(&in, head.len) ||
            !read_body(&head, &in, &body))
            return json_null();
        json_t *parts = json_pack("[o o]", hex(head.method), hex(head.target));
        for (size_t i = 0; i < head.field_count; i++) {
            json_array_append_new(parts, hex(head.fields[i].name));
            json_array_append_new(parts, hex(head.fields[i].value));
        }
        json_array_append_new(parts, hex((struct cursor){ body.data, body.len }));
        json_array_append_new(requests, parts);
    }
    return move_ptr(&requests);
}

/* The type and root fields of the operation named A. */
static json_t *read_graphql(struct cursor in)
{
    struct graphql_operation found;
    if (!graphql_find_operation(in, (struct cursor)CURSOR_OF("A"), &found, &err))
        return json_null();
    json_t *parts = json_pack("[s%]", found.type.data, found.type.len);
    for (size_t i = 0; i < found.field_count; i++)
        json_array_append_new(parts, json_stringn(found.fields[i].data, found.fields[i].len));
    return parts;
}

int main(int argc, char **argv)
{
    bool http = argc > 1 && strcmp(argv[1], "http") == 0;
    scoped_free char *line = NULL;
    for (size_t room = 0; getline(&line, &room, stdin) > 0;) {
        struct cursor sample = { line, strlen(line) / 2 };
        for (size_t i = 0; i < sample.len; i++)
            line[i] = (char)(16 * text_hex_digit(line[2 * i]) + text_hex_digit(line[2 * i + 1]));
        scoped_json json_t *reading = http ? read_http(sample) : read_graphql(sample);
        json_dumpf(reading, stdout, JSON_ENCODE_ANY);
        putchar('\n');
    }
    return 0;
}
