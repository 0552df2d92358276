#include "parser_samples.h"

#include "http/message.h"
#include "proxy/ingress/forward.h"
#include "proxy/ingress/sniff.h"

static struct cursor view(const char *text)
{
    return (struct cursor){ text, strlen(text) };
}

static void only_a_request_line_is_http(void **state)
{
    static const char *const http[] = { "GET / HTTP/1.1\r\n", "\r\nM-SEARCH * HTTP/1.0\r\n",
                                        "PRI * HTTP/2.0\r\n\r\nSM", "POST /a/long/targ" };
    static const char *const other[] = { "",
                                         "PING",
                                         "GET key\r\n",
                                         "GET /key\r\n",
                                         "SET a",
                                         "EHLO x\r\nGET / HTTP/1.1\r\n",
                                         "\x16\x03\x01 HTTP/" };
    for (size_t i = 0; i < ARRAY_LEN(http); i++)
        assert_true(sniff_is_http(view(http[i])));
    for (size_t i = 0; i < ARRAY_LEN(other); i++)
        assert_false(sniff_is_http(view(other[i])));
}

static void a_relayed_stream_names_no_caller(void **state)
{
    static const char *const starts[] = { "GET /", "x", "\x1cGET /\xa0HTTP/1.1", "\n\n", "*" };
    static const char *const forged[] = { "\r\nCordon-Caller:", "\rCORDON_CALLER :",
                                          "\n \tcordon.caller", "\ncordon\ncordon-caller",
                                          "PRI ** HTTP/2.0\r\n\r\nSM" };
    for (int round = 0; round < 2000; round++) {
        scoped_buf struct buf stream = { 0 };
        struct sniff_watch watch = { 0 };
        buf_printf(&stream, "%s? Cordon-Caller\r\nX: y", PICK(starts));
        assert_true(sniff_watch(&watch, buf_bytes(&stream)));
        const char *field = PICK(forged);
        assert_false(sniff_watch(&watch, view(field)));
        buf_add_text(&stream, field);
        check_variants(&stream);
    }
}

static void only_a_redirect_to_the_service_is_changed(void **state)
{
    static const char *const cases[][2] = {
        { "http://127.0.0.1:80/a?b", "https://there/a?b" },
        { "http://127.0.0.1:80", "https://there" },
        { "http://127.0.0.1:8080/", "http://127.0.0.1:8080/" },
        { "http://127.0.0.1:80@other/", "http://127.0.0.1:80@other/" },
        { "/relative", "/relative" },
    };
    for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
        scoped_buf struct buf storage = { 0 };
        struct http_head head = { .status = 307 };
        assert_true(http_add_field(&head, view("Location"), view(cases[i][0])));
        forward_response(&head, view("127.0.0.1:80"), view("https://there"), &storage);
        assert_text(head.fields[0].value, cases[i][1]);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(only_a_request_line_is_http),
        cmocka_unit_test(a_relayed_stream_names_no_caller),
        cmocka_unit_test(only_a_redirect_to_the_service_is_changed),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
