#include <openssl/err.h>
#include <openssl/pem.h>
#include <openssl/x509v3.h>
#include <setjmp.h>
#include <stdarg.h>
#include <string.h>

#include "base/alloc.h"
#include "base/wire.h"
#include "tls/authority.h"
#include "tls/pem.h"
#include "tls/roots.h"
#include "tls/tls.h"

#undef fail
#include <cmocka.h>

#define DAY ((time_t)86400)

static struct error err;

static struct cursor view(const char *text)
{
    return (struct cursor){ text, strlen(text) };
}

static struct host host_of(const char *name)
{
    struct host host;
    assert_true(host_parse(view(name), &host, NULL));
    return host;
}

/* The authority */

static int verify_strictly(const struct authority *authority, X509 *leaf, const struct host *host,
                           time_t when)
{
    BIO *text = BIO_new_mem_buf(authority_pem(authority), -1);
    X509 *root = PEM_read_bio_X509(text, NULL, NULL, NULL);
    X509_STORE *store = X509_STORE_new();
    X509_STORE_CTX *chain = X509_STORE_CTX_new();
    X509_STORE_add_cert(store, root);
    X509_STORE_CTX_init(chain, store, leaf, NULL);
    X509_STORE_CTX_set_purpose(chain, X509_PURPOSE_SSL_SERVER);
    X509_STORE_CTX_set_flags(chain, X509_V_FLAG_X509_STRICT | X509_V_FLAG_CHECK_SS_SIGNATURE);
    X509_STORE_CTX_set_time(chain, 0, when);
    if (host->kind == HOST_ADDRESS)
        X509_VERIFY_PARAM_set1_ip_asc(X509_STORE_CTX_get0_param(chain), host->name);
    else
        X509_VERIFY_PARAM_set1_host(X509_STORE_CTX_get0_param(chain), host->name, 0);
    X509_verify_cert(chain);
    int error = X509_STORE_CTX_get_error(chain);
    X509_STORE_CTX_free(chain);
    X509_STORE_free(store);
    X509_free(root);
    BIO_free(text);
    return error;
}

static void leaves_pass_strict_checks(void **state)
{
    static const char *const names[] = {
        "api.example.test",
        "192.0.2.7",
        "2001:db8::7",
        "under_score.test",
        "a-name-that-is-too-long.to-be-the-common-name.of-any-certificate.example.test",
    };
    time_t now = time(NULL);
    struct authority *authority = authority_new(now), *other = authority_new(now);
    struct host stranger = host_of("other.example.test");
    for (size_t i = 0; i < ARRAY_LEN(names); i++) {
        struct host host = host_of(names[i]);
        X509 *leaf = authority_leaf(authority, &host, now);
        assert_int_equal(verify_strictly(authority, leaf, &host, now), X509_V_OK);
        assert_int_equal(verify_strictly(authority, leaf, &host, now - 2 * DAY), X509_V_OK);
        assert_int_equal(verify_strictly(authority, leaf, &stranger, now),
                         X509_V_ERR_HOSTNAME_MISMATCH);
        assert_int_not_equal(verify_strictly(other, leaf, &host, now), X509_V_OK);
    }
    authority_free(authority);
    authority_free(other);
}

static void the_authority_lasts_a_month_unless_it_is_renewed(void **state)
{
    time_t now = time(NULL);
    struct authority *authority = authority_new(now);
    struct host host = host_of("a.test");
    X509 *leaf = authority_leaf(authority, &host, now + 29 * DAY);
    assert_int_equal(verify_strictly(authority, leaf, &host, now + 29 * DAY), X509_V_OK);
    assert_int_equal(verify_strictly(authority, leaf, &host, now + 31 * DAY),
                     X509_V_ERR_CERT_HAS_EXPIRED);
    assert_true(authority_renew(authority, now + 2 * DAY));
    assert_int_equal(verify_strictly(authority, leaf, &host, now + 31 * DAY), X509_V_OK);
    authority_free(authority);
}

static void leaves_follow_the_clock(void **state)
{
    time_t now = time(NULL), later = now + 500 * DAY;
    struct authority *authority = authority_new(now);
    struct host host = host_of("a.test");
    X509 *first = authority_leaf(authority, &host, now);
    assert_ptr_equal(authority_leaf(authority, &host, now + 60), first);
    assert_true(authority_renew(authority, later));
    assert_int_equal(verify_strictly(authority, first, &host, later), X509_V_ERR_CERT_HAS_EXPIRED);
    assert_int_equal(
        verify_strictly(authority, authority_leaf(authority, &host, later), &host, later),
        X509_V_OK);
    assert_true(authority_renew(authority, now));
    assert_int_equal(verify_strictly(authority, authority_leaf(authority, &host, now), &host, now),
                     X509_V_OK);
    authority_free(authority);
}

static void the_least_used_leaf_makes_way(void **state)
{
    struct authority *authority = authority_new(0);
    struct host used = host_of("used.test"), unused = host_of("unused.test");
    X509 *kept = X509_dup(authority_leaf(authority, &used, 0));
    X509 *dropped = X509_dup(authority_leaf(authority, &unused, 0));
    for (unsigned i = 0; i < AUTHORITY_MAX_LEAVES; i++) {
        scoped_free char *name = xasprintf("n%u.test", i);
        struct host host = host_of(name);
        assert_non_null(authority_leaf(authority, &host, 0));
        assert_int_equal(X509_cmp(authority_leaf(authority, &used, 0), kept), 0);
    }
    assert_int_not_equal(X509_cmp(authority_leaf(authority, &unused, 0), dropped), 0);
    X509_free(kept);
    X509_free(dropped);
    authority_free(authority);
}

/* Handshakes */

struct outcome {
    bool connected, resumed;
    enum tls_protocol protocol;
};

/* Ends without close_notify, as a connection that is cut does. */
static struct outcome shake(SSL *client, SSL *server)
{
    BIO *near, *far;
    char byte;
    assert_true(BIO_new_bio_pair(&near, 0, &far, 0));
    SSL_set_bio(client, near, near);
    SSL_set_bio(server, far, far);
    int result = -1;
    for (int round = 0; round < 3 && result != 1; round++) {
        result = SSL_do_handshake(client);
        if (result != 1 && SSL_get_error(client, result) != SSL_ERROR_WANT_READ)
            break;
        SSL_do_handshake(server);
    }
    if (result == 1) {
        assert_int_equal(SSL_write(server, "x", 1), 1);
        assert_int_equal(SSL_read(client, &byte, 1), 1);
        assert_int_equal(tls_protocol(client), tls_protocol(server));
    } else {
        tls_explain(client, &err);
    }
    struct outcome outcome = { result == 1, SSL_session_reused(client), tls_protocol(client) };
    SSL_free(client);
    SSL_free(server);
    return outcome;
}

static struct tls *upstream, *trusting, *wary;

static struct outcome meet(struct tls *client, const char *wanted, uint16_t port,
                           const char *served)
{
    struct host near = host_of(wanted), far = host_of(served);
    return shake(tls_connect(client, &near, port, TLS_HTTP1),
                 tls_accept(upstream, &far, TLS_HTTP1));
}

static void upstreams_are_verified(void **state)
{
    assert_true(meet(trusting, "a.test", 1, "a.test").connected);
    assert_true(meet(trusting, "192.0.2.1", 1, "192.0.2.1").connected);
    assert_true(meet(trusting, "2001:db8::1", 1, "2001:db8::1").connected);
    assert_true(meet(trusting, HOST_MACHINE_NAME, 1, "localhost").connected);

    assert_false(meet(trusting, "b.test", 1, "a.test").connected);
    assert_string_equal(err.code, "upstream_untrusted");
    assert_false(meet(trusting, "192.0.2.2", 1, "192.0.2.1").connected);
    assert_false(meet(trusting, "c.test", 1, "localhost").connected);
    for (int with_bundle = 0; with_bundle < 2; with_bundle++) {
        assert_false(meet(wary, "a.test", 1, "a.test").connected);
        assert_non_null(strstr(err.hint, "extra_ca_certs"));
    }
    assert_false(meet(upstream, "a.test", 1, "a.test").connected); /* not even our own */
}

static void sessions_resume_only_with_their_own_host(void **state)
{
    assert_false(meet(trusting, "r.test", 1, "r.test").resumed);
    assert_true(meet(trusting, "r.test", 1, "r.test").resumed);
    assert_true(meet(trusting, "r.test", 1, "r.test").resumed);
    assert_false(meet(trusting, "r.test", 2, "r.test").resumed);
    assert_false(meet(trusting, "s.test", 1, "r.test").connected);
}

static void protocols_are_agreed(void **state)
{
    const unsigned both = TLS_HTTP1 | TLS_HTTP2;
    const unsigned rows[][3] = {
        { both, both, TLS_HTTP2 },           { both, TLS_HTTP1, TLS_HTTP1 },
        { TLS_HTTP1, both, TLS_HTTP1 },      { TLS_HTTP2, TLS_HTTP2, TLS_HTTP2 },
        { TLS_HTTP2, TLS_HTTP1, TLS_HTTP1 }, { 0, both, TLS_HTTP1 },
    };
    struct host host = host_of("p.test");
    for (size_t i = 0; i < ARRAY_LEN(rows); i++) {
        struct outcome outcome = shake(tls_connect(trusting, &host, 1, rows[i][0]),
                                       tls_accept(upstream, &host, rows[i][1]));
        assert_true(outcome.connected);
        assert_int_equal(outcome.protocol, rows[i][2]);
    }
}

static void nothing_before_tls_1_2(void **state)
{
    struct host host = host_of("v.test");
    for (int version = TLS1_1_VERSION; version <= TLS1_2_VERSION; version++) {
        SSL *server = tls_accept(upstream, &host, TLS_HTTP1);
        SSL_set_security_level(server, 0);
        SSL_set_cipher_list(server, "ALL");
        SSL_set_min_proto_version(server, version);
        SSL_set_max_proto_version(server, version);
        assert_int_equal(shake(tls_connect(trusting, &host, 1, TLS_HTTP1), server).connected,
                         version == TLS1_2_VERSION);
        assert_string_equal(err.code, "upstream_tls_failed");
    }
}

/* Files */

static void assert_imports_as(struct cursor text, const char *wanted)
{
    scoped_buf struct buf out = { 0 };
    assert_true(roots_import("f", text, view(tls_authority(wary)), &out, &err));
    assert_string_equal(out.data ?: "", wanted);
}

static void files_as_people_save_them(void **state)
{
    const char *clean = tls_authority(upstream);
    scoped_buf struct buf crlf = { 0 }, wide = { 0 }, flat = { 0 }, der = { 0 };
    buf_add_text(
        &crlf,
        "\xef\xbb\xbfsubject=x\r\n-----BEGIN PRIVATE KEY-----\nAAAA\n-----END PRIVATE KEY-----\n");
    buf_add_text(&wide, "\xff\xfe");
    for (const char *c = clean; *c; c++) {
        buf_add(&crlf, *c == '\n' ? " \r\n\t" : c, *c == '\n' ? 4 : 1);
        buf_add(&wide, (char[]){ *c, 0 }, 2);
        buf_add(&flat, c, *c != '\n');
    }
    buf_add_text(&flat, tls_authority(wary)); /* which is known */
    assert_true(pem_next(&(struct pem){ .rest = view(clean) }, &der));
    const struct buf *forms[] = { &crlf, &wide, &flat, &der };
    for (size_t i = 0; i < ARRAY_LEN(forms); i++)
        assert_imports_as(buf_view(forms[i]), clean);
    assert_imports_as(view(tls_authority(wary)), "");
}

static void faults_have_a_place(void **state)
{
    static const struct {
        const char *text, *message;
        unsigned line, column;
    } rows[] = {
        { "", "no certificate" },
        { "-----BEGIN PKCS7-----", "no certificate" },
        { "\n-----BEGIN CERTIFICATE-----\nAA*A\n", "does not belong", 3, 3 },
        { "\n -----BEGIN CERTIFICATE-----\nAAAA\n", "no END", 2, 2 },
        { "-----BEGIN CERTIFICATE-----\nAAA\n-----END CERTIFICATE-----", "missing", 1, 1 },
        { "-----BEGIN CERTIFICATE-----\nAAAA\n-----END CERTIFICATE-----", "damaged", 1, 1 },
    };
    for (size_t i = 0; i < ARRAY_LEN(rows); i++) {
        scoped_buf struct buf out = { 0 };
        assert_false(roots_import("f", view(rows[i].text), NO_BODY, &out, &err));
        assert_non_null(strstr(err.message, rows[i].message));
        assert_int_equal(err.line, rows[i].line);
        assert_int_equal(err.column, rows[i].column);
    }
}

static void pem_agrees_with_openssl(void **state)
{
    unsigned seed = 3;
    for (size_t len = 1; len < 300; len++) {
        char bytes[300], *theirs;
        for (size_t i = 0; i < len; i++)
            bytes[i] = (char)rand_r(&seed);
        scoped_buf struct buf text = { 0 }, back = { 0 };
        pem_write(&text, (struct cursor){ bytes, len });
        BIO *out = BIO_new(BIO_s_mem());
        PEM_write_bio(out, PEM_STRING_X509, "", (uint8_t *)bytes, (long)len);
        assert_int_equal(BIO_get_mem_data(out, &theirs), text.len);
        assert_memory_equal(theirs, text.data, text.len);
        BIO_free(out);
        assert_true(pem_next(&(struct pem){ .rest = buf_view(&text) }, &back));
        assert_int_equal(back.len, len);
        assert_memory_equal(back.data, bytes, len);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(leaves_pass_strict_checks),
        cmocka_unit_test(the_authority_lasts_a_month_unless_it_is_renewed),
        cmocka_unit_test(leaves_follow_the_clock),
        cmocka_unit_test(the_least_used_leaf_makes_way),
        cmocka_unit_test(upstreams_are_verified),
        cmocka_unit_test(sessions_resume_only_with_their_own_host),
        cmocka_unit_test(protocols_are_agreed),
        cmocka_unit_test(nothing_before_tls_1_2),
        cmocka_unit_test(files_as_people_save_them),
        cmocka_unit_test(faults_have_a_place),
        cmocka_unit_test(pem_agrees_with_openssl),
    };
    tls_prepare();
    upstream = tls_new(NULL, &err);
    wary = tls_new(NULL, &err);
    trusting = tls_new(tls_authority(upstream), &err);
    int failures = cmocka_run_group_tests(tests, NULL, NULL);
    tls_free(trusting);
    tls_free(wary);
    tls_free(upstream);
    return failures;
}
