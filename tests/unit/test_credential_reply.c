#include "net_samples.h"

#define ZLIB_CONST
#include <zlib.h>

#include "base/alloc.h"
#include "credential/decompress.h"
#include "credential_rig.h"
#include "http/message.h"

#define SECRET "sk-proj-Zx81_aQ-77mmPlo0w2Ee9RtYu"
#define OK "HTTP/1.1 200 OK\r\n"

static struct keyring *keyring;
static char *placeholder;
static struct rewrite rewrite;
static struct http_head head;
static struct error err;
static const char *request;

static void rotate(const char *secret)
{
    load_keyring(&keyring, with_variable(NULL, "p", "KEY", secret, placeholder));
}

static int tear_down(void **state)
{
    rewrite_free(&rewrite);
    keyring_free(move_ptr(&keyring));
    free(move_ptr(&placeholder));
    return 0;
}

static void use_secret(const char *secret)
{
    tear_down(NULL);
    placeholder = placeholder_make(secret);
    rotate(secret);
}

static int set_up(void **state)
{
    use_secret(SECRET);
    request = "GET / HTTP/1.1\r\nAccept-Encoding: gzip\r\n\r\n";
    return 0;
}

static bool begin(const char *reply)
{
    static const struct endpoint_options bound = { .provider_count = 1, .providers = { "p" } };
    assert_int_equal(http_parse_request(cursor_of(request), &head, &err), HTTP_COMPLETE);
    assert_true(rewrite_request(&rewrite, keyring, &bound, true, &head, NULL, &err));
    assert_int_equal(http_parse_response(cursor_of(reply), &head, &err), HTTP_COMPLETE);
    return rewrite_reply_head(&rewrite, &head, true, &err);
}

static size_t at_random(void)
{
    return 1 + pick(pick(2) ? 8 : 200);
}

/* However it is cut. */
static void expect_body(const char *reply, struct cursor body, struct cursor wanted)
{
    size_t (*const cuts[])(void) = { at_once, bytewise, at_random, at_random };
    for (size_t i = 0; i < ARRAY_LEN(cuts); i++) {
        scoped_buf struct buf out = { 0 };
        assert_true(begin(reply));
        assert_true(pass_body(&rewrite, body, cuts[i], &out, &err));
        assert_int_equal(out.len, wanted.len);
        assert_memory_equal(out.data, wanted.data, wanted.len);
    }
}

/* What comes out at once. */
static const char *feed(const char *text)
{
    static struct buf out;
    struct cursor in = cursor_of(text), got;
    out.len = 0;
    do {
        assert_true(rewrite_reply_body(&rewrite, &in, &got, &err));
        buf_add(&out, got.data, got.len);
    } while (!cursor_empty(&got));
    return out.data;
}

static void heads_and_trailers_are_scrubbed(void **state)
{
    scoped_buf struct buf out = { 0 }, wanted = { 0 };
    assert_true(begin("HTTP/1.1 302 No " SECRET "\r\nLocation: /?k=" SECRET "&x\r\n" SECRET
                      ": 1\r\nAccept-Ranges: bytes\r\nContent-Length: 5\r\n\r\n"));
    struct http_head trailers = { .field_count = 1, .fields = { { BYTES("t"), BYTES(SECRET) } } };
    rewrite_reply_fields(&rewrite, &trailers);
    http_write_head(&out, &head, false);
    http_write_fields(&out, &trailers);
    buf_printf(&wanted,
               "HTTP/1.1 302 No %s\r\nLocation: /?k=%s&x\r\nContent-Length: 5\r\nt: %s\r\n",
               placeholder, placeholder, placeholder);
    assert_string_equal(out.data, wanted.data);
}

static void escapes_are_seen_through(void **state)
{
    static const char *const echoes[] = {
        "a/b+c\"d\\e&f=%25g h",
        "A/B+C\"D\\E&F=%25G H",
        "a%2Fb%2Bc%22d%5Ce%26f%3D%2525g%20h",
        "a%2fb%2bc%22d%5ce%26f%3d%2525g+h",
        "a%252Fb%252Bc%2522d%255Ce%2526f%253D%252525g%2520h",
        "a\\/b+c\\\"d\\\\e\\u0026f\\u003D%25g h",
        "a\\\\\\/b+c\\\\\\\"d\\\\\\\\e\\\\u0026f=%25g h",
        "&#97;&#x2F;b&#43;c&quot;d\\e&amp;f=%25g h",
    };
    use_secret(echoes[0]);
    for (size_t i = 0; i < ARRAY_LEN(echoes); i++)
        expect_body(OK "\r\n", cursor_of(echoes[i]), cursor_of(placeholder));
}

static void basic_credentials_come_back_as_they_were_given(void **state)
{
    static const char *const forms[] = { "%s", "%s:", ":%s", "a:%s", "ab:%s", "abc:%s", "%s:x" };
    static const char *const secrets[] = { SECRET, SECRET "1", SECRET "12" };
    for (size_t i = 0; i < ARRAY_LEN(forms) * ARRAY_LEN(secrets); i++) {
        const char *secret = secrets[i / ARRAY_LEN(forms)];
        use_secret(secret);
        scoped_buf struct buf real = { 0 }, given = { 0 }, echo = { 0 }, wanted = { 0 };
        buf_printf(&real, forms[i % ARRAY_LEN(forms)], secret);
        buf_printf(&given, forms[i % ARRAY_LEN(forms)], placeholder);
        encode_base64(&echo, view_of_buf(&real));
        encode_base64(&wanted, view_of_buf(&given));
        expect_body(OK "\r\n", view_of_buf(&echo), view_of_buf(&wanted));
    }
}

static void base64_hides_no_secret_at_any_offset(void **state)
{
    for (int offset = 0; offset < 3; offset++) {
        scoped_buf struct buf text = { 0 }, echo = { 0 }, out = { 0 }, decoded = { 0 };
        buf_printf(&text, "%*s[" SECRET "]", offset, "");
        encode_base64(&echo, view_of_buf(&text));
        assert_true(begin(OK "\r\n"));
        assert_true(pass_body(&rewrite, view_of_buf(&echo), at_random, &out, &err));
        assert_true(decode_base64(&decoded, view_of_buf(&out)));
        assert_memory_equal(decoded.data + offset + 1, placeholder, strlen(SECRET) - 1);
    }
}

static void only_a_possible_secret_is_held_back(void **state)
{
    assert_true(begin(OK "\r\n"));
    assert_string_equal(feed("data: sk-proj-\n\n"), "data: sk-proj-\n\n");
    assert_string_equal(feed("{\"key\":\"sk-proj-Zx8\"}"), "{\"key\":\"sk-proj-Zx8\"}");
    assert_string_equal(feed("a word"), "a word");
    assert_string_equal(feed(SECRET), placeholder);
    /* A right guess and a wrong one are held alike. */
    assert_string_equal(feed("is sk-proj-Z"), "is ");
    assert_string_equal(feed(" or sk-proj-Y"), "sk-proj-Z or ");
    assert_string_equal(feed("\n"), "sk-proj-Y\n");
}

static void rotation_leaves_the_old_secret_scrubbed(void **state)
{
    assert_true(begin(OK "\r\n"));
    assert_string_equal(feed("sk-proj-Zx81_"), "");
    rotate("the-next-secret");
    assert_string_equal(feed("aQ-77mmPlo0w2Ee9RtYu"), placeholder);
    assert_string_equal(feed("the-next-secret"), placeholder);

    rotate(SECRET "-and-more");
    expect_body(OK "\r\n", BYTES(SECRET "-and-more"), cursor_of(placeholder));
    load_keyring(&keyring, json_pack("{s:{}}", "providers"));
    expect_body(OK "\r\n", BYTES(SECRET), cursor_of(placeholder));
}

static void a_length_that_is_kept_stays_true(void **state)
{
    scoped_buf struct buf wanted = { 0 };
    buf_printf(&wanted, "%sxx", placeholder);
    expect_body(OK "Content-Length: 35\r\n\r\n", BYTES("sk%2Dproj-Zx81_aQ-77mmPlo0w2Ee9RtYu"),
                view_of_buf(&wanted));
    assert_true(head.has_length);

    rotate("a-shorter-one");
    expect_body(OK "Content-Length: 13\r\n\r\n", BYTES("a-shorter-one"), cursor_of(placeholder));
    assert_false(head.has_length);
}

static void what_is_not_text_keeps_its_length(void **state)
{
    static const char *const framed[] = { "grpc", "grpc+json", "x-git-upload-pack-result" };
    rotate("a-shorter-one");
    for (size_t i = 0; i < ARRAY_LEN(framed); i++) {
        scoped_free char *reply = xasprintf(OK "Content-Type: application/%s\r\n\r\n", framed[i]);
        expect_body(reply, BYTES("a-shorter-one"), (struct cursor){ placeholder, 13 });
    }
    expect_body(OK "Content-Type: application/json\r\n\r\n", BYTES("a-shorter-one"),
                cursor_of(placeholder));
}

static void compress_into(struct buf *out, struct cursor text, int format)
{
    z_stream stream = { .next_in = (const Bytef *)text.data, .avail_in = text.len };
    assert_int_equal(deflateInit2(&stream, 6, Z_DEFLATED, format, 8, Z_DEFAULT_STRATEGY), Z_OK);
    stream.avail_out = deflateBound(&stream, text.len);
    stream.next_out = (Bytef *)buf_reserve(out, stream.avail_out);
    assert_int_equal(deflate(&stream, Z_FINISH), Z_STREAM_END);
    buf_commit(out, stream.total_out);
    deflateEnd(&stream);
}

static void compressed_replies_are_opened(void **state)
{
    static const struct {
        const char *head;
        int format, members;
    } cases[] = {
        { OK "Content-Encoding: gzip\r\nContent-Length: 1\r\n\r\n", MAX_WBITS + 16, 2 },
        { OK "Content-Encoding: Deflate\r\n\r\n", MAX_WBITS, 1 },
        { OK "Content-Encoding: deflate\r\n\r\n", -MAX_WBITS, 1 },
    };
    for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
        scoped_buf struct buf text = { 0 }, packed = { 0 }, wanted = { 0 }, out = { 0 };
        buf_printf(&text, "%*s" SECRET, 3 * DECOMPRESS_PIECE - 9, "");
        for (int member = 0; member < cases[i].members; member++) {
            compress_into(&packed, view_of_buf(&text), cases[i].format);
            buf_printf(&wanted, "%*s%s", 3 * DECOMPRESS_PIECE - 9, "", placeholder);
        }
        expect_body(cases[i].head, view_of_buf(&packed), view_of_buf(&wanted));
        assert_false(head.has_length);
        assert_int_equal(head.field_count, 0);

        struct cursor in = view_of_buf(&packed), got = { 0 };
        assert_true(begin(cases[i].head) && rewrite_reply_body(&rewrite, &in, &got, &err));
        assert_in_range(got.len, 1, DECOMPRESS_PIECE);

        assert_true(begin(cases[i].head));
        assert_false(pass_body(&rewrite, (struct cursor){ packed.data, packed.len - 1 }, at_once,
                               &out, &err));
        assert_non_null(strstr(err.message, "cut short"));
        buf_add_text(&packed, SECRET);
        assert_true(begin(cases[i].head));
        assert_false(pass_body(&rewrite, view_of_buf(&packed), at_once, &out, &err));
        assert_string_equal(err.code, "reply_unreadable");
    }
}

static void stored_compression_is_searched_but_kept(void **state)
{
    const char *reply = OK "Content-Encoding: gzip\r\nContent-Length: 1\r\n\r\n";
    scoped_buf struct buf text = { 0 }, clean = { 0 }, leaky = { 0 };
    request = "GET / HTTP/1.1\r\n\r\n";
    buf_printf(&text, "%*s sk-proj-", 3 * DECOMPRESS_PIECE, "");
    compress_into(&clean, view_of_buf(&text), MAX_WBITS + 16);
    expect_body(reply, view_of_buf(&clean), view_of_buf(&clean));
    assert_true(head.has_length && http_find_field(&head, "content-encoding"));

    scoped_buf struct buf out = { 0 };
    compress_into(&leaky, BYTES("a " SECRET), MAX_WBITS + 16);
    assert_true(begin(reply));
    assert_false(pass_body(&rewrite, view_of_buf(&leaky), bytewise, &out, &err));
    assert_string_equal(err.code, "reply_unreadable");
    assert_in_range(out.len, 10, 16); /* gzip's header, and what comes before the secret */
}

static void what_cannot_be_searched_is_refused(void **state)
{
    static const char *const replies[] = {
        OK "Content-Encoding: br\r\n\r\n",
        OK "Content-Encoding: " SECRET "\r\n\r\n",
        OK "Content-Encoding: gzip, gzip\r\n\r\n",
        OK "Content-Encoding: gzip\r\nContent-Encoding: gzip\r\n\r\n",
        OK "grpc-encoding: gzip\r\n\r\n",
        "HTTP/1.1 206 Partial\r\nContent-Range: bytes 0-3/40\r\n\r\n",
        "HTTP/1.1 206 Partial\r\nContent-Type: multipart/byteranges; boundary=x\r\n\r\n",
    };
    for (size_t i = 0; i < ARRAY_LEN(replies); i++) {
        assert_false(begin(replies[i]));
        assert_string_equal(err.code, "reply_unreadable");
        assert_null(strstr(err.message, "Zx81"));
        assert_int_equal(rewrite.status, 502);
    }
    assert_true(begin("HTTP/1.1 206 Partial\r\nContent-Range: 0-9/40\r\n\r\n"));
    assert_true(begin(OK "Content-Encoding: identity\r\n\r\n"));
}

static void a_ping_may_interrupt_a_secret(void **state)
{
    struct websocket_piece pieces[] = {
        { WEBSOCKET_OP_TEXT, true, false, BYTES("sk-proj-Zx81_") },
        { WEBSOCKET_OP_PING, true, true, BYTES(SECRET) },
        { WEBSOCKET_OP_TEXT, false, true, BYTES("aQ-77mmPlo0w2Ee9RtYu") },
        { WEBSOCKET_OP_BINARY, true, true, BYTES("sk-pro") },
    };
    const char *wanted[] = { "", placeholder, placeholder, "sk-pro" };
    assert_true(begin("HTTP/1.1 101 Switching\r\n\r\n"));
    for (size_t i = 0; i < ARRAY_LEN(pieces); i++) {
        rewrite_reply_piece(&rewrite, &pieces[i]);
        assert_true(http_text_is(pieces[i].data, wanted[i]));
    }
}

static void add_spelled(struct buf *out, const char *text, size_t len)
{
    static const char *const forms[] = { "%%%02X", "%%25%02x", "\\u%04x", "&#%d;", "&#x%X;" };
    for (size_t i = 0, rarity = 1 + pick(20); i < len; i++)
        buf_printf(out, pick(rarity) ? "%c" : forms[pick(ARRAY_LEN(forms))], text[i]);
}

/* Secrets of few letters overlap themselves, and those with % and \ can be read in many ways. */
static void any_secret_is_replaced_however_it_is_spelled_and_cut(void **state)
{
    static const char *const alphabets[] = { "ab", "a%25\\u0", "abcXYZ019-_", "a\"&;/+= #x" };
    for (int round = 0; round < 1000; round++) {
        const char *alphabet = alphabets[pick(ARRAY_LEN(alphabets))];
        char secret[64] = "";
        size_t len = SECRET_MIN_BYTES + pick(50);
        for (size_t i = 0; i < len; i++)
            secret[i] = alphabet[i == 0 || i == len - 1 ? 0 : pick(strlen(alphabet))];
        use_secret(secret);

        scoped_buf struct buf body = { 0 }, wanted = { 0 }, noisy = { 0 }, out = { 0 };
        for (size_t n = pick(4); n > 0; n--) {
            int gap = (int)pick(70);
            add_spelled(&body, secret, len);
            buf_printf(&body, "!%*s", gap, "");
            buf_printf(&wanted, "%s!%*s", placeholder, gap, "");
        }
        expect_body(OK "\r\n", view_of_buf(&body), view_of_buf(&wanted));

        for (size_t n = pick(12); n > 0; n--)
            add_spelled(&noisy, secret, pick(2) ? len : pick(len));
        assert_true(begin(OK "\r\n") &&
                    pass_body(&rewrite, view_of_buf(&noisy), at_once, &out, &err));
        assert_null(strstr(out.data, secret));
        expect_body(OK "\r\n", view_of_buf(&noisy), view_of_buf(&out));
    }
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(heads_and_trailers_are_scrubbed),
        TEST(escapes_are_seen_through),
        TEST(basic_credentials_come_back_as_they_were_given),
        TEST(base64_hides_no_secret_at_any_offset),
        TEST(only_a_possible_secret_is_held_back),
        TEST(rotation_leaves_the_old_secret_scrubbed),
        TEST(a_length_that_is_kept_stays_true),
        TEST(what_is_not_text_keeps_its_length),
        TEST(compressed_replies_are_opened),
        TEST(stored_compression_is_searched_but_kept),
        TEST(what_cannot_be_searched_is_refused),
        TEST(a_ping_may_interrupt_a_secret),
        TEST(any_secret_is_replaced_however_it_is_spelled_and_cut),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
