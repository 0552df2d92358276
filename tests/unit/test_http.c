#include "net_samples.h"

#include "http/head.h"

static struct http_head head;
static struct error err;

static void reads_a_request(void **state)
{
    const char *text = "POST /a?b=\xc3\xa9 HTTP/1.1\r\nHOST: x\r\nEmpty:\r\n"
                       "content-length: \t12 \r\n\r\nbody";
    assert_int_equal(http_parse_request(text_bytes(text), &head, &err), HTTP_COMPLETE);
    assert_int_equal(head.len, strlen(text) - 4);
    assert_true(http_text_is(head.method, "POST") && http_text_is(head.target, "/a?b=\xc3\xa9"));
    assert_true(head.has_length && head.content_length == 12 && head.minor_version == 1);
    assert_true(http_text_is(*http_find_field(&head, "Host"), "x"));
    assert_int_equal(http_find_field(&head, "empty")->len, 0);
    assert_null(http_find_field(&head, "hos"));
    for (size_t len = 0; len < strlen(text) - 4; len++)
        assert_int_equal(http_parse_request((struct cursor){ text, len }, &head, &err),
                         HTTP_PARTIAL);
}

static void reads_a_response(void **state)
{
    const char *text = "HTTP/1.1 404 Not Found\r\nTransfer-Encoding: Chunked\r\n\r\n";
    assert_int_equal(http_parse_response(text_bytes(text), &head, &err), HTTP_COMPLETE);
    assert_true(head.status == 404 && head.chunked);
    assert_int_equal(http_parse_response(BYTES("HTTP/1.0 200\r\n\r\n"), &head, &err),
                     HTTP_COMPLETE);
    assert_int_equal(http_parse_response(BYTES("HTTP/1.1 2000\r\n"), &head, &err), HTTP_INVALID);
    assert_int_equal(http_parse_response(BYTES("HTTP/1.1 099 x\r\n"), &head, &err), HTTP_INVALID);
}

static void refuses_ambiguity(void **state)
{
    static const char *const cases[] = {
        "GET  / HTTP/1.1\r\n",
        "GET / HTTP/1.1 \r\n",
        "GET / HTTP/1.2\r\n",
        "GET /\tx HTTP/1.1\r\n",
        "GET / HTTP/1.1\n",
        "GET / HTTP/1.1\r\nA : b\r\n",
        "GET / HTTP/1.1\r\n: b\r\n",
        "GET / HTTP/1.1\r\nA: b\r\n c\r\n",
        "GET / HTTP/1.1\r\nA: b\rHost: c\r\n",
        "GET / HTTP/1.1\r\nHost: a\r\nhost: a\r\n",
        "GET / HTTP/1.1\r\nContent-Length: +1\r\n",
        "GET / HTTP/1.1\r\nContent-Length: 1, 1\r\n",
        "GET / HTTP/1.1\r\nContent-Length: 18446744073709551617\r\n",
        "GET / HTTP/1.1\r\nContent-Length: 1\r\nContent-Length: 1\r\n",
        "GET / HTTP/1.1\r\nContent-Length: 1\r\nTransfer-Encoding: chunked\r\n",
        "GET / HTTP/1.1\r\nTransfer-Encoding: gzip, chunked\r\n",
        "GET / HTTP/1.0\r\nTransfer-Encoding: chunked\r\n",
    };
    for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
        assert_int_equal(http_parse_request(text_bytes(cases[i]), &head, &err), HTTP_INVALID);
        assert_string_equal(err.code, "http_malformed");
    }
}

static void finds_every_control_at_every_offset(void **state)
{
    for (int byte = 0; byte < 256; byte++) {
        for (size_t at = 0; at < 19; at++) {
            char text[] = "abc \x80\xff~!ijklmnopqrs";
            text[at] = (char)byte;
            assert_int_equal(http_is_field_text(BYTES(text)),
                             byte == '\t' || (byte >= ' ' && byte != 0x7f));
        }
    }
}

static void holds_its_limits(void **state)
{
    for (int over = 0; over <= 1; over++) {
        scoped_buf struct buf many = { 0 }, big = { 0 };
        buf_add_text(&many, "GET / HTTP/1.1\r\n");
        for (int i = 0; i < HTTP_MAX_FIELDS + over; i++)
            buf_add_text(&many, "A: b\r\n");
        buf_add_text(&many, "\r\n");
        buf_printf(&big, "GET / HTTP/1.1\r\nA:%*s\r\n\r\n", HTTP_MAX_HEAD - 22 + over, "");
        enum http_parse expected = over ? HTTP_INVALID : HTTP_COMPLETE;
        assert_int_equal(http_parse_request(buf_bytes(&many), &head, &err), expected);
        assert_int_equal(http_parse_request(buf_bytes(&big), &head, &err), expected);
    }
    assert_string_equal(err.code, "http_too_large");
}

/* Whatever is accepted has as many lines for a parser that ends them at any CR or LF. */
static void accepted_heads_have_one_reading(void **state)
{
    size_t accepted = 0;
    for (int round = 0; round < 20000; round++) {
        scoped_buf struct buf text = { 0 };
        buf_add_text(&text, "PUT /path HTTP/1.1\r\nHost: example\r\nContent-Length: 10\r\n\r\n");
        mutate(&text);
        if (http_parse_request(buf_bytes(&text), &head, &err) != HTTP_COMPLETE)
            continue;
        size_t breaks = 0;
        for (size_t i = 0; i < head.len; i++)
            breaks += text.data[i] == '\r' || text.data[i] == '\n' || text.data[i] == '\0';
        assert_int_equal(breaks, 2 * (head.field_count + 2));
        accepted++;
    }
    assert_true(accepted > 500);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(reads_a_request),   cmocka_unit_test(reads_a_response),
        cmocka_unit_test(refuses_ambiguity), cmocka_unit_test(finds_every_control_at_every_offset),
        cmocka_unit_test(holds_its_limits),  cmocka_unit_test(accepted_heads_have_one_reading),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
