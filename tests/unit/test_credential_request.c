#include "net_samples.h"

#include "credential/sigv4.h"
#include "credential_rig.h"
#include "http/message.h"

#define AWKWARD "p/a+s\"s\\w&r=d ;x:y%z"
#define GET(target, fields) "GET " target " HTTP/1.1\r\nHost: h\r\n" fields
#define POST(type) "POST / HTTP/1.1\r\nHost: h\r\nContent-Type: " type "\r\n"

static struct keyring *keyring;
static char *mine, *theirs, *foreign;
static const struct endpoint_options bound = { .provider_count = 1, .providers = { "mine" } };
static const struct endpoint_options opted_in = {
    .body_rewrite = true, .websocket_rewrite = true, .provider_count = 1, .providers = { "mine" }
};

static json_t *both(const char *secret)
{
    return with_variable(with_variable(NULL, "mine", "KEY", secret, mine), "theirs", "OTHER",
                         "their-secret", theirs);
}

static int set_up(void **state)
{
    mine = placeholder_make("sk-0123456789-0123456789");
    theirs = placeholder_make("their-secret");
    foreign = placeholder_make("a-foreign-secret");
    load_keyring(&keyring, both(AWKWARD));
    return 0;
}

static int tear_down(void **state)
{
    keyring_free(move_ptr(&keyring));
    free(mine);
    free(theirs);
    free(foreign);
    return 0;
}

/* ^ stands for this provider's placeholder, | for another's, and ` for one from elsewhere. What is
 * between < and > in a head goes into base64. */
static void expand(struct buf *out, const char *text, bool head)
{
    scoped_buf struct buf inner = { 0 };
    for (struct buf *to = out; *text; text++) {
        if (head && *text == '<') {
            to = &inner;
        } else if (head && *text == '>') {
            encode_base64(to = out, view_of_buf(&inner));
        } else if (strchr("^|`", *text)) {
            buf_add_text(to, *text == '^' ? mine : *text == '|' ? theirs : foreign);
        } else {
            buf_add(to, text, 1);
        }
    }
}

static void parse(struct buf *text, const char *fields, struct http_head *ret)
{
    struct error err;
    expand(text, fields, true);
    buf_add_text(text, "\r\n");
    assert_int_equal(http_parse_request(view_of_buf(text), ret, &err), HTTP_COMPLETE);
}

/* The request as it would be sent, or the code of its refusal. */
static const char *sent(const struct endpoint_options *options, const char *fields,
                        const char *body)
{
    static struct buf out;
    static struct error err;
    scoped_buf struct buf text = { 0 }, content = { 0 };
    scoped(rewrite_free) struct rewrite rewrite = { 0 };
    struct http_head head;
    parse(&text, fields, &head);
    expand(&content, body, false);
    head.has_length = content.len > 0;
    head.content_length = content.len;
    struct cursor view = view_of_buf(&content);
    bool held = rewrite_body_limit(options, &head) > 0;
    if (!rewrite_request(&rewrite, keyring, options, true, &head, held ? &view : NULL, &err)) {
        assert_null(strstr(err.message, AWKWARD));
        return err.code;
    }
    assert_int_equal(head.content_length, view.len);
    head.has_length = false;
    out.len = 0;
    http_write_head(&out, &head, false);
    buf_add(&out, view.data, view.len);
    return out.data;
}

static void expect(const struct endpoint_options *options, const char *fields, const char *body,
                   const char *wanted)
{
    scoped_buf struct buf text = { 0 };
    expand(&text, wanted, !body[0]);
    assert_string_equal(sent(options, fields, body), text.data);
}

static void placeholders_keep_the_shape_and_nothing_else(void **state)
{
    static const struct {
        const char *secret, *prefix, *alphabet;
    } cases[] = {
        { "sk-ant-api03-zzzzzzzzzzzzzzzzzzzzzzzzzzzzzz_z-zAA", "sk-ant-api03-" },
        { "ghp_zzzzzzzzzzzzzzzzzzzzzzzzzzzzzzzzzzzz", "ghp_" },
        { "AKIAIOSFODNN7EXAMPLE", "AKIA" },
        { "correct-horse-battery-staple", "" },
        { "0123456789abcdef0123456789abcdef", "", "0123456789abcdef" },
        { "123e4567-e89b-12d3-a456-426614174000", "", "0123456789abcdef-" },
    };
    for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
        scoped_free char *made = placeholder_make(cases[i].secret);
        scoped_free char *again = placeholder_make(cases[i].secret);
        char *rest = made + strlen(cases[i].prefix);
        assert_string_not_equal(made, again);
        assert_int_equal(strlen(made), strlen(cases[i].secret));
        assert_memory_equal(made, cases[i].prefix, strlen(cases[i].prefix));
        assert_int_equal(strspn(rest, cases[i].alphabet ?: "ABCDEFGHIJKLMNOPQRSTUVWXYZ234567"),
                         strlen(rest));
        assert_ptr_equal(placeholder_find_mark(cursor_of(made)), rest);
        rest[7] = rest[7] == '2' ? '3' : '2';
        assert_null(placeholder_find_mark(cursor_of(made)));
    }
    assert_null(placeholder_find_mark(BYTES("CORDON_LANDLOCK_ABI CORDONBLEUSANDWICH")));
    assert_non_null(placeholder_find_mark(BYTES("CORDONLE5Z5HT7OQ"))); /* as a node stored it */
}

static void a_jwt_stays_one_without_its_claims(void **state)
{
    scoped_free char *made = placeholder_make("eyJhbGciOiJIUzI1NiJ9.eyJzdWIiOiJtZSJ9.c2lnbmF0dXJl");
    struct cursor rest = cursor_of(made), part;
    scoped_buf struct buf claims = { 0 };
    assert_true(cursor_until(&rest, '.', &part) && cursor_until(&rest, '.', &part));
    assert_true(decode_base64(&claims, part));
    assert_string_equal(claims.data, "{\"exp\":4102444800}");
    assert_ptr_equal(placeholder_find_mark(rest), rest.data);
}

static void a_bad_keyring_changes_nothing_and_quotes_nothing(void **state)
{
    static const char *const variables[] = {
        "{\"secret\": \"hunter2\", \"placeholder\": \"^\"}",
        "{\"secret\": \"hunter2\\r\\nHost: x\", \"placeholder\": \"^\"}",
        "{\"secret\": \"hunter22 \", \"placeholder\": \"^\"}",
        "{\"secret\": \"hunter22\", \"placeholder\": \"homemade\"}",
        "{\"secret\": \"hunter22\", \"placeholder\": \"^/\"}",
        "{\"placeholder\": \"^\"}",
        "{\"secret\": hunter22}",
    };
    for (size_t i = 0; i < ARRAY_LEN(variables); i++) {
        scoped_buf struct buf text = { 0 };
        struct error err;
        buf_add_text(&text, "{\"revision\": 9, \"providers\": {\"mine\": {\"enabled\": true, "
                            "\"variables\": {\"KEY\": ");
        expand(&text, variables[i], false);
        buf_add_text(&text, "}}}}");
        assert_false(keyring_load(&keyring, view_of_buf(&text), &err));
        assert_string_equal(err.code, "keyring_invalid");
        assert_null(strstr(err.message, "hunter"));
    }
    assert_int_equal(keyring_revision(keyring), 1);
    expect(&bound, GET("/", "K: ^\r\n"), "", GET("/", "K: " AWKWARD "\r\n"));
}

static void each_place_in_a_head_gets_its_own_encoding(void **state)
{
    expect(&bound, GET("/", "Authorization: Bearer ^\r\n"), "",
           GET("/", "Authorization: Bearer " AWKWARD "\r\n"));
    expect(&bound, GET("/", "Authorization: basic <me:^>\r\n"), "",
           GET("/", "Authorization: basic <me:" AWKWARD ">\r\n"));
    expect(&bound, GET("/", "Authorization: Token t=\"^\"\r\n"), "",
           GET("/", "Authorization: Token t=\"p/a+s\\\"s\\\\w&r=d ;x:y%z\"\r\n"));
    expect(&bound, GET("/bot^/x?a=%20^&b", ""), "",
           GET("/botp%2Fa%2Bs%22s%5Cw%26r%3Dd%20%3Bx:y%25z/x"
               "?a=%20p%2Fa%2Bs%22s%5Cw%26r%3Dd%20%3Bx%3Ay%25z&b",
               ""));
}

static void a_secret_cannot_leave_its_field(void **state)
{
    static const char *const heads[] = {
        GET("/", "Cookie: a=^\r\n"),
        GET("/", "Authorization: Basic <^:x>\r\n"),
        GET("/", "^: 1\r\n"),
        "^ / HTTP/1.1\r\n",
        "GET / HTTP/1.1\r\nHost: ^\r\n",
        GET("/?a=%^", ""),
        GET("/?a=%4^", ""),
        GET("/", "K: \\^\r\n"),
        GET("/", "K: \\u00^\r\n"),
    };
    for (size_t i = 0; i < ARRAY_LEN(heads); i++)
        expect(&bound, heads[i], "", "credential_misplaced");
    expect(&opted_in, POST("application/json"), "{\"k\": ^}", "credential_misplaced");

    load_keyring(&keyring, both("harmless"));
    expect(&bound, heads[0], "", GET("/", "Cookie: a=harmless\r\n"));
    expect(&bound, heads[1], "", GET("/", "Authorization: Basic <harmless:x>\r\n"));
}

static void other_placeholders_are_refused(void **state)
{
    static const struct endpoint_options unbound = { 0 };
    expect(&bound, GET("/", "K: |\r\n"), "", "credential_misdirected");
    expect(&bound, GET("/", "Authorization: Basic <|:>\r\n"), "", "credential_misdirected");
    expect(&unbound, GET("/?k=^", ""), "", "credential_misdirected");
    expect(&bound, GET("/`", ""), "", "credential_unknown");
    expect(&opted_in, POST("text/plain"), "^ |", "credential_misdirected");
    expect(&unbound, GET("/", "Range: bytes=1-\r\n"), "", GET("/", "Range: bytes=1-\r\n"));

    scoped_buf struct buf text = { 0 }, clean = { 0 };
    scoped(rewrite_free) struct rewrite rewrite = { 0 };
    struct http_head head;
    struct error err;
    parse(&text, GET("/", "K: ^\r\n"), &head);
    assert_false(rewrite_screen(&head, &err));
    assert_string_equal(err.code, "credential_misdirected");
    assert_false(rewrite_request(&rewrite, keyring, &bound, false, &head, NULL, &err));
    assert_string_equal(err.code, "credential_insecure");
    parse(&clean, GET("/", "K: v\r\n"), &head);
    assert_true(rewrite_screen(&head, &err));
    assert_true(rewrite_request(&rewrite, NULL, &unbound, false, &head, NULL, &err));
    assert_null(rewrite.state);
}

static void bodies_are_swapped_by_opt_in(void **state)
{
    expect(&bound, POST("application/json"), "[\"^ |\"]", POST("application/json") "[\"^ |\"]");
    expect(&opted_in, POST("image/png"), "^", POST("image/png") "^");
    expect(&opted_in, POST("text/plain"), "^", POST("text/plain") AWKWARD);
    expect(&opted_in, POST("Application/JSON; charset=utf-8"), "[\"\\\"\\\\\", \"^\"]",
           POST("Application/JSON; charset=utf-8") "[\"\\\"\\\\\", "
                                                   "\"p/a+s\\\"s\\\\w&r=d ;x:y%z\"]");
    expect(&opted_in, POST("application/x-www-form-urlencoded"), "k=^",
           POST("application/x-www-form-urlencoded") "k=p%2Fa%2Bs%22s%5Cw%26r%3Dd%20%3Bx%3Ay%25z");
    expect(&opted_in, POST("text/xml"), "<k>^</k>",
           POST("text/xml") "<k>p/a+s&#34;s\\w&#38;r=d ;x:y%z</k>");
}

static void a_body_past_the_limit_is_refused(void **state)
{
    scoped_free char *body = calloc(REWRITE_MAX_BODY + 2, 1);
    memset(body, 'x', REWRITE_MAX_BODY);
    assert_true(strlen(sent(&opted_in, POST("text/plain"), body)) > REWRITE_MAX_BODY);
    body[REWRITE_MAX_BODY] = 'x';
    assert_string_equal(sent(&opted_in, POST("text/plain"), body), "rewrite_too_large");
}

static void disabling_reaches_an_open_websocket(void **state)
{
    scoped_buf struct buf text = { 0 };
    scoped(rewrite_free) struct rewrite rewrite = { 0 };
    struct http_head head;
    struct error err;
    parse(&text, GET("/", ""), &head);
    assert_true(rewrite_request(&rewrite, keyring, &opted_in, true, &head, NULL, &err));
    load_keyring(&keyring, both("rotated-secret"));
    struct cursor message = cursor_of(mine);
    assert_true(rewrite_message(&rewrite, &message, &err));
    assert_true(http_text_is(message, "rotated-secret"));
    assert_false(rewrite_is_revoked(&rewrite));

    load_keyring(&keyring, with_variable(NULL, "theirs", "OTHER", "their-secret", theirs));
    assert_true(rewrite_is_revoked(&rewrite));
    message = cursor_of(mine);
    assert_false(rewrite_message(&rewrite, &message, &err));
    assert_string_equal(err.code, "provider_disabled");
}

static void only_a_readable_reply_is_asked_for(void **state)
{
    expect(&bound, GET("/", "Accept-Encoding: br, GZIP;q=0.5, zstd\r\nRange: bytes=0-3\r\n"), "",
           GET("/", "Accept-Encoding: gzip\r\n"));
    expect(&bound, GET("/", "Accept-Encoding: br, gzip; q=0.0\r\nRange: items=0-3\r\n"), "",
           GET("/", "Accept-Encoding: identity\r\nRange: items=0-3\r\n"));
}

static void redaction_replaces_keys_in_text(void **state)
{
    struct endpoint_options options = { .redact = true };
    expect(&options, POST("a/b"), "sk-0123456789abcde, task-0123456789_-abcdef. ^",
           POST("a/b") "sk-0123456789abcde, ta[REDACTED]. [REDACTED]");
    expect(&options, POST("a/b"), "\xff", "redaction_failed");
    expect(&options, POST("a/b") "Content-Encoding: br\r\n", "x", "redaction_failed");
    options.redact_fails_open = true;
    expect(&options, POST("a/b"), "\xff", POST("a/b") "\xff");

    options = opted_in;
    options.redact = true;
    load_keyring(&keyring, both("sk-the-real-key-0123456789"));
    expect(&options, POST("text/plain"), "^ sk-0123456789abcdef",
           POST("text/plain") "sk-the-real-key-0123456789 [REDACTED]");
}

#define EMPTY_HASH "e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855"
#define S3(line, fields) line " HTTP/1.1\r\nHost: examplebucket.s3.amazonaws.com\r\n" fields
#define SIGNED(names)                                                                              \
    "Authorization: AWS4-HMAC-SHA256 Credential=a/b/us-east-1/s3/aws4_request,"                    \
    "SignedHeaders=" names ",Signature=0\r\n"

/* The examples of Amazon S3's API reference, and two of the Signature Version 4 test suite. */
static void signatures_match_the_published_ones(void **state)
{
    static const struct {
        const char *service, *head, *body, *signature;
    } cases[] = {
        { "s3", S3("GET /test.txt", "Range: bytes=0-9\r\n" SIGNED("host;range")), "",
          "f0e8bdb87c964420e857bd35b5d6ed310bd44f0170aba48dd91039c6036bdb41" },
        { "s3",
          S3("PUT /test$file.text",
             "Date: Fri, 24 May 2013 00:00:00 GMT\r\n"
             "x-amz-storage-class: REDUCED_REDUNDANCY\r\n" SIGNED("date;host")),
          "Welcome to Amazon S3.",
          "98ad721746da40c64f1a55b78f14c238d841ea1380cd77a1b5971af0ece108bd" },
        { "s3", S3("GET /?lifecycle", "x-amz-content-sha256: " EMPTY_HASH "\r\n"), "",
          "fea454ca298b7da1c68078a5d1bdbfbbe0d65c699e0f91ac7a200a0136783543" },
        { "s3", S3("GET /?prefix=J&max-keys=2", ""), "",
          "34b48302e7b5fa45bde8084f4b7868a86f0a534bc59db6670ed5711ef69dc6f7" },
        { "service", "GET / HTTP/1.1\r\nHost: example.amazonaws.com\r\n", "",
          "5fa00fa31553b73ebf1942676e86291e8372ff2a2260956d9b8aae1d763fbf31" },
        { "service",
          "GET /?Param2=value2&Param1=value1 HTTP/1.1\r\nHost: example.amazonaws.com\r\n", "",
          "b97d918cfa904a5beff61c982a1b6f458b799221646efd99d3219ec94cdf2500" },
    };
    for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
        scoped_buf struct buf text = { 0 };
        scoped_strv struct strv storage = { 0 };
        struct endpoint_options options = { .signing = SIGNING_SIGV4,
                                            .signing_service = cases[i].service };
        struct http_head head;
        struct sigv4_plan plan;
        struct error err;
        parse(&text, cases[i].head, &head);
        assert_true(sigv4_prepare(&options, &head, &plan, &err));
        bool s3 = sigv4_is_s3(&plan);
        struct sigv4_key key = { "id", s3 ? "wJalrXUtnFEMI/K7MDENG/bPxRfiCYEXAMPLEKEY"
                                          : "wJalrXUtnFEMI/K7MDENG+bPxRfiCYEXAMPLEKEY" };
        struct cursor body = cursor_of(cases[i].body);
        assert_true(
            sigv4_sign(&plan, &key, s3 ? 1369353600 : 1440938160, &head, &body, &storage, &err));
        const struct cursor *authorization = http_find_field(&head, "authorization");
        assert_string_equal(strrchr(authorization->data, '=') + 1, cases[i].signature);
    }
}

static void what_cannot_be_signed_is_refused(void **state)
{
    struct endpoint_options options = bound;
    options.signing = SIGNING_SIGV4;
    options.signing_service = "s3";
    expect(&options, S3("GET /", ""), "", "signing_failed"); /* the provider has no AWS keys */
    load_keyring(&keyring,
                 with_variable(with_variable(NULL, "mine", "AWS_ACCESS_KEY_ID", "key-id-1", mine),
                               "mine", "AWS_SECRET_ACCESS_KEY", AWKWARD, theirs));
    assert_non_null(strstr(sent(&options, S3("GET /", ""), ""), "Credential=key-id-1/"));
    assert_non_null(strstr(
        sent(&options, "GET / HTTP/1.1\r\nHost: my-app-1.s3.eu-west-3.amazonaws.com\r\n", ""),
        "/eu-west-3/s3/"));

    expect(&options, GET("/", ""), "", "signing_failed"); /* no region */
    expect(&options, S3("GET /", "x-amz-meta-key: |\r\n"), "", "credential_misplaced");
    expect(&options, S3("GET /?X-Amz-Credential=^&X-Amz-Signature=0", ""), "", "signing_failed");
    expect(&options, S3("GET /?X-Amz-Signature=0", ""), "", S3("GET /?X-Amz-Signature=0", ""));
    expect(&options, S3("PUT /", "x-amz-content-sha256: STREAMING-AWS4-HMAC-SHA256-PAYLOAD\r\n"),
           "", "signing_failed");

    const char *chunks =
        S3("PUT /", "x-amz-content-sha256: STREAMING-UNSIGNED-PAYLOAD-TRAILER\r\n");
    assert_non_null(strstr(sent(&options, chunks, ""), "STREAMING-UNSIGNED-PAYLOAD-TRAILER"));
    options.signing = SIGNING_SIGV4_BODY;
    expect(&options, chunks, "", "signing_failed");
    options.signing = SIGNING_SIGV4_NO_BODY;
    assert_non_null(strstr(sent(&options, S3("PUT /", ""), "x"), "sha256: UNSIGNED-PAYLOAD"));
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(placeholders_keep_the_shape_and_nothing_else),
        TEST(a_jwt_stays_one_without_its_claims),
        TEST(a_bad_keyring_changes_nothing_and_quotes_nothing),
        TEST(each_place_in_a_head_gets_its_own_encoding),
        TEST(a_secret_cannot_leave_its_field),
        TEST(other_placeholders_are_refused),
        TEST(bodies_are_swapped_by_opt_in),
        TEST(a_body_past_the_limit_is_refused),
        TEST(disabling_reaches_an_open_websocket),
        TEST(only_a_readable_reply_is_asked_for),
        TEST(redaction_replaces_keys_in_text),
        TEST(signatures_match_the_published_ones),
        TEST(what_cannot_be_signed_is_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
