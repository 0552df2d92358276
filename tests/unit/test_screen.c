#include "net_samples.h"

#include "proxy/screen.h"

#define GOOD "GET / HTTP/1.1\r\nHost: good:80\r\n\r\n"
#define EVIL "GET / HTTP/1.1\r\nHost: evil\r\n\r\n"
#define CHUNKED "POST / HTTP/1.1\r\nHost: good\r\nTransfer-Encoding: chunked\r\n\r\n"
#define UPGRADE "GET / HTTP/1.1\r\nHost: good\r\nUpgrade: websocket\r\n\r\n"

static bool agrees(const void *name, struct cursor host)
{
    return http_text_is(host, name);
}

/* The code of the refusal, or "". The client's end is not fed: what passes must pass without it. */
static const char *run(struct cursor in, size_t most, struct buf *out)
{
    static struct error err;
    scoped(screen_free) struct screen screen = { agrees, "good" };
    for (struct cursor part; !cursor_empty(&in);) {
        size_t len = most == SIZE_MAX ? in.len : 1 + pick(most);
        assert_true(cursor_slice(&in, len < in.len ? len : in.len, &part));
        if (!screen_feed(&screen, part, out, &err))
            return err.code;
    }
    return "";
}

static void expect(struct cursor in, const char *code)
{
    static const size_t cuts[] = { 1, 7, 100, SIZE_MAX };
    for (size_t i = 0; i < ARRAY_LEN(cuts); i++) {
        scoped_buf struct buf out = { 0 };
        assert_string_equal(run(in, cuts[i], &out), code);
        if (code[0]) {
            assert_true(out.len == 0 || !memmem(out.data, out.len, "evil", 4));
        } else {
            assert_int_equal(out.len, in.len);
            assert_memory_equal(out.data, in.data, in.len);
        }
    }
}

static void passes_other_protocols_at_once(void **state)
{
    const struct cursor cases[] = {
        BYTES("ping"),
        BYTES("GET key"),
        BYTES("GET key\r\nSET a HTTP/1.1\r\n"),
        BYTES("*1\r\n$4\r\nPING\r\n"),
        BYTES("SSH-2.0-OpenSSH_9.2\r\n"),
        BYTES("EHLO client\r\n"),
        BYTES("\0\0\0\x08\x04\xd2\x16\x2f"),     /* PostgreSQL */
        BYTES("\x16\x01\0\x01\x85\xa6\xff\x19"), /* MySQL, 278 bytes to come */
        BYTES("\x16\x01\0\0\x01\0\0\0"),         /* MongoDB, likewise */
        BYTES("{\"line\": \"GET / HTTP/1.1\"}\n"),
    };
    for (size_t i = 0; i < ARRAY_LEN(cases); i++)
        expect(cases[i], "");
}

static void follows_http(void **state)
{
    static const char *const cases[][2] = {
        { GOOD "\r\n" GOOD, "" },
        { "GET / HTTP/1.0\r\n\r\n", "" },
        { "GET http://GOOD?@evil HTTP/1.1\r\nHost: good\r\n\r\n", "" },
        { "PUT / HTTP/1.1\r\nHost: good\r\nContent-Length: 30\r\n\r\n" EVIL GOOD, "" },
        { CHUNKED "1E;a=\"b\"\r\n" EVIL "\r\n0\r\nSum: 1\r\n\r\n" GOOD, "" },
        { UPGRADE "\x81\x85mask", "" },
        { EVIL, "host_mismatch" },
        { "\r\n \t" EVIL, "host_mismatch" },
        { GOOD EVIL, "host_mismatch" },
        { UPGRADE EVIL, "host_mismatch" },
        { CHUNKED "1\r\na\r\n0\r\n\r\n" EVIL, "host_mismatch" },
        { "BREW / HTTP/1.1\r\nHost: evil\r\n\r\n", "host_mismatch" },
        { "GET http://evil/ HTTP/1.1\r\nHost: good\r\n\r\n", "host_mismatch" },
        { "CONNECT other:443 HTTP/1.1\r\nHost: good\r\n\r\n", "host_mismatch" },
        { "GET http://good:80@evil/ HTTP/1.1\r\nHost: good\r\n\r\n", "http_malformed" },
        { "GET http://evil/\r\n", "http_malformed" },
        { "GET /\thttp/1.1\r\nHost: evil\r\n\r\n", "http_malformed" },
        { "GET / HTTP/1.1\nHost: evil\n\n", "http_malformed" },
        { "GET / HTTP/1.1\r\n\r\n", "http_malformed" },
        { GOOD "junk\r\n" EVIL, "http_malformed" },
        { CHUNKED "1\r\nab\r\n", "http_malformed" },
        { CHUNKED "0x1\r\n", "http_malformed" },
        { CHUNKED "1;a\n", "http_malformed" },
        { CHUNKED "1;a=\"\r\n", "http_malformed" },
        { CHUNKED "10000000000000001\r\n", "http_malformed" },
        { CHUNKED "0\r\nHost: evil\r\n\r\n", "http_malformed" },
        { "PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n", "h2c_refused" },
    };
    for (size_t i = 0; i < ARRAY_LEN(cases); i++)
        expect(text_bytes(cases[i][0]), cases[i][1]);
}

static void blanks_an_offer_of_h2c(void **state)
{
    scoped_buf struct buf out = { 0 };
    assert_string_equal(run(BYTES("GET / HTTP/1.1\r\nHost: good\r\nUpgrade: h2c\r\n\r\n"), 9, &out),
                        "");
    assert_string_equal(out.data, "GET / HTTP/1.1\r\nHost: good\r\nUpgrade:    \r\n\r\n");
}

static void a_long_line_passes_unless_it_is_http(void **state)
{
    scoped_buf struct buf in = { 0 };
    buf_printf(&in, "GET /%0*d", 2 * HTTP_MAX_HEAD, 0);
    expect(buf_bytes(&in), "");
    buf_add_text(&in, " HTTP/1.1\r\nHost: evil\r\n\r\n");
    expect(buf_bytes(&in), "http_too_large");
}

static void expect_hello(struct cursor before, const char *name, size_t names, const char *code)
{
    for (size_t record = 1; record < 80; record++) {
        scoped_buf struct buf in = { 0 };
        buf_add(&in, before.data, before.len);
        put_hello(&in, name, names, record);
        expect(buf_bytes(&in), code);
    }
}

static void reads_a_hello_in_any_fragments(void **state)
{
    expect_hello(BYTES(""), "good", 1, "");
    expect_hello(BYTES(""), "", 0, "");
    expect_hello(BYTES(""), "evil", 1, "host_mismatch");
    expect_hello(BYTES(""), "good", 2, "tls_malformed");
    expect_hello(BYTES("\x15\3\1\0\2\1\x5a"), "evil", 1, "tls_malformed");
    expect_hello(BYTES("\x16\3\0\0\0"), "evil", 1, "tls_malformed");

    scoped_buf struct buf odd = { 0 }, huge = { 0 };
    put_hello(&odd, "evil", 1, 1000);
    odd.data[1] = 0;
    expect(buf_bytes(&odd), "host_mismatch");
    put_hello(&huge, "evil", 4000, 2);
    expect(buf_bytes(&huge), "tls_malformed");
}

static void an_end_within_a_head_is_refused(void **state)
{
    scoped(screen_free) struct screen screen = { agrees, "good" };
    scoped_buf struct buf out = { 0 };
    struct error err;
    assert_true(screen_feed(&screen, BYTES("GET / HTTP/1.1\r\nHost: evil"), &out, &err));
    assert_false(screen_feed(&screen, BYTES(""), &out, &err));
    assert_int_equal(out.len, 0);
}

static void the_cuts_never_change_the_verdict(void **state)
{
    for (int round = 0; round < 10000; round++) {
        scoped_buf struct buf in = { 0 }, whole = { 0 }, cut = { 0 };
        if (round % 2)
            put_hello(&in, "good", 1, 1 + pick(70));
        else
            buf_add_text(&in, CHUNKED "2\r\nab\r\n0\r\nA: b\r\n\r\n" UPGRADE GOOD);
        mutate(&in);
        scoped_free char *code = strdup(run(buf_bytes(&in), SIZE_MAX, &whole));
        assert_string_equal(run(buf_bytes(&in), 5, &cut), code);
        assert_true(cut.len >= whole.len && cut.len <= in.len);
        if (cut.len > 0)
            assert_memory_equal(cut.data, in.data, cut.len);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(passes_other_protocols_at_once),
        cmocka_unit_test(follows_http),
        cmocka_unit_test(blanks_an_offer_of_h2c),
        cmocka_unit_test(a_long_line_passes_unless_it_is_http),
        cmocka_unit_test(reads_a_hello_in_any_fragments),
        cmocka_unit_test(an_end_within_a_head_is_refused),
        cmocka_unit_test(the_cuts_never_change_the_verdict),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
