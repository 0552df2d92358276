#include "tls/tls.h"

#include <openssl/err.h>
#include <openssl/x509v3.h>
#include <stdio.h>
#include <string.h>

#include "base/alloc.h"
#include "tls/authority.h"
#include "tls/cache.h"
#include "tls/certificate.h"
#include "tls/pem.h"
#include "tls/roots.h"

/* AES-128 is the fastest where there is hardware for it. A workload's client that has none says so
 * by putting ChaCha20 first. Of TLS 1.2, only what HTTP/2 accepts (RFC 9113, 9.2.2). */
#define SUITES_1_3 "TLS_AES_128_GCM_SHA256:TLS_AES_256_GCM_SHA384:TLS_CHACHA20_POLY1305_SHA256"
#define SUITES_1_2 "ECDHE+AES128+AESGCM:ECDHE+AESGCM:ECDHE+CHACHA20:DHE+aRSA+AESGCM"

enum {
    MAX_SESSIONS = 64,
    SECURITY_LEVEL = 2, /* 112 bits: no RSA under 2048, and no SHA-1 */
    /* Three records a read. From 64 KiB, free() would tidy the heap each time that it is let go. */
    READ_BUFFER = 3 * SSL3_RT_MAX_PACKET_SIZE,
    SESSION_NAME_SIZE = HOST_NAME_SIZE + sizeof " 65535",
};

struct tls {
    struct authority *authority;
    const char *extra_roots;
    SSL_CTX *accepting, *connecting; /* each made on first use */
    bool has_bundle;
    struct cache sessions;
};

/* What an SSL is for. It owns this. */
struct purpose {
    struct tls *tls;
    const struct host *host;
    uint16_t port;
    unsigned protocols;
};

static int purpose_index = -1;

static const struct purpose *purpose_of(const SSL *ssl)
{
    return SSL_get_ex_data(ssl, purpose_index);
}

static void purpose_free(void *ssl, void *purpose, CRYPTO_EX_DATA *data, int index, long number,
                         void *pointer)
{
    free(purpose);
}

/* openssl.cnf could weaken what is set here, or name modules that we are not let load. */
bool tls_init(void)
{
    if (purpose_index < 0 && OPENSSL_init_ssl(OPENSSL_INIT_NO_LOAD_CONFIG, NULL))
        purpose_index = SSL_get_ex_new_index(0, NULL, NULL, NULL, purpose_free);
    return purpose_index >= 0;
}

static SSL *ssl_new(SSL_CTX *context, struct purpose purpose)
{
    scoped_free struct purpose *copy = xnew(struct purpose);
    *copy = purpose;
    SSL *ssl = context ? SSL_new(context) : NULL;
    if (ssl && SSL_set_ex_data(ssl, purpose_index, copy))
        copy = NULL;
    else
        SSL_free(move_ptr(&ssl));
    return ssl;
}

static SSL_CTX *context_new(const SSL_METHOD *method)
{
    SSL_CTX *context = SSL_CTX_new(method);
    if (!context || !SSL_CTX_set_min_proto_version(context, TLS1_2_VERSION) ||
        !SSL_CTX_set_ciphersuites(context, SUITES_1_3) ||
        !SSL_CTX_set_cipher_list(context, SUITES_1_2)) {
        SSL_CTX_free(context);
        return NULL;
    }
    SSL_CTX_set_security_level(context, SECURITY_LEVEL);
    SSL_CTX_set_options(context, SSL_OP_NO_RENEGOTIATION);
    SSL_CTX_set_mode(context, SSL_MODE_ENABLE_PARTIAL_WRITE | SSL_MODE_ACCEPT_MOVING_WRITE_BUFFER |
                                  SSL_MODE_RELEASE_BUFFERS | SSL_MODE_NO_AUTO_CHAIN);
    SSL_CTX_set_read_ahead(context, 1);
    SSL_CTX_set_default_read_buffer_len(context, READ_BUFFER);
    return context;
}

/* As ALPN lists them (RFC 7301, 3.1). */
static const char *protocol_list(unsigned protocols)
{
    if (protocols & TLS_HTTP2)
        return protocols & TLS_HTTP1 ? "\2h2\10http/1.1" : "\2h2";
    return protocols & TLS_HTTP1 ? "\10http/1.1" : "";
}

enum tls_protocol tls_protocol(const SSL *ssl)
{
    const uint8_t *name;
    unsigned len;
    SSL_get0_alpn_selected(ssl, &name, &len);
    return len == 2 && memcmp(name, "h2", 2) == 0 ? TLS_HTTP2 : TLS_HTTP1;
}

/* Towards the workload */

static int choose_protocol(SSL *ssl, const uint8_t **ret, uint8_t *ret_len, const uint8_t *offered,
                           unsigned offered_len, void *unused)
{
    const struct purpose *purpose = purpose_of(ssl);
    const char *ours = protocol_list(purpose ? purpose->protocols : TLS_HTTP1 | TLS_HTTP2);
    int outcome = SSL_select_next_proto((uint8_t **)ret, ret_len, (const uint8_t *)ours,
                                        (unsigned)strlen(ours), offered, offered_len);
    return outcome == OPENSSL_NPN_NEGOTIATED ? SSL_TLSEXT_ERR_OK : SSL_TLSEXT_ERR_NOACK;
}

static int choose_certificate(SSL *ssl, void *unused)
{
    const struct purpose *purpose = purpose_of(ssl);
    const char *asked = SSL_get_servername(ssl, TLSEXT_NAMETYPE_host_name);
    struct host host = *purpose->host, alias;
    if (host.kind == HOST_MACHINE && asked && host_parse(cursor_of(asked), &alias, NULL)) {
        host = alias;
        if (alias.kind == HOST_MACHINE) /* whose normal form is not what the client will check */
            snprintf(host.name, sizeof host.name, "%s", asked);
    }
    struct authority *authority = purpose->tls->authority;
    X509 *leaf = authority_leaf(authority, &host, time(NULL));
    return leaf && SSL_use_cert_and_key(ssl, leaf, authority_leaf_key(authority), NULL, 1);
}

SSL_CTX *tls_server_context(void)
{
    SSL_CTX *context = tls_init() ? context_new(TLS_server_method()) : NULL;
    if (!context)
        return NULL;
    SSL_CTX_set_options(context, SSL_OP_CIPHER_SERVER_PREFERENCE | SSL_OP_PRIORITIZE_CHACHA);
    SSL_CTX_set_session_cache_mode(context, SSL_SESS_CACHE_OFF);
    SSL_CTX_set_alpn_select_cb(context, choose_protocol, NULL);
    return context;
}

/* Sessions live in tickets, which the clients keep. */
static SSL_CTX *accepting_context(void)
{
    SSL_CTX *context = tls_server_context();
    if (!context)
        return NULL;
    SSL_CTX_set_num_tickets(context, 1);
    SSL_CTX_set_cert_cb(context, choose_certificate, NULL);
    return context;
}

SSL *tls_accept(struct tls *tls, const struct host *host, unsigned protocols)
{
    tls->accepting = tls->accepting ?: accepting_context();
    SSL *ssl = ssl_new(tls->accepting, (struct purpose){ tls, host, .protocols = protocols });
    if (ssl)
        SSL_set_accept_state(ssl);
    return ssl;
}

/* Towards the upstream */

static void add_roots(X509_STORE *store, struct cursor text)
{
    scoped_buf struct buf der = { 0 };
    struct pem pem = { .rest = text };
    ERR_set_mark();
    for (bool found; (found = pem_next(&pem, &der)) || pem.fault;) {
        scoped_certificate X509 *root = found ? certificate_parse(buf_view(&der)) : NULL;
        if (root)
            X509_STORE_add_cert(store, root);
    }
    ERR_pop_to_mark();
}

static bool lacks_root(long error)
{
    return error == X509_V_ERR_UNABLE_TO_GET_ISSUER_CERT_LOCALLY ||
           error == X509_V_ERR_SELF_SIGNED_CERT_IN_CHAIN ||
           error == X509_V_ERR_DEPTH_ZERO_SELF_SIGNED_CERT;
}

/* A context verifies only once, so this takes a second and reports through the first. */
static bool verify_again(X509_STORE_CTX *first)
{
    X509_STORE_CTX *second = X509_STORE_CTX_new();
    bool verified = false;
    if (second &&
        X509_STORE_CTX_init(second, X509_STORE_CTX_get0_store(first),
                            X509_STORE_CTX_get0_cert(first),
                            X509_STORE_CTX_get0_untrusted(first)) &&
        X509_VERIFY_PARAM_set1(X509_STORE_CTX_get0_param(second),
                               X509_STORE_CTX_get0_param(first))) {
        verified = X509_verify_cert(second) == 1;
        X509_STORE_CTX_set_error(first, X509_STORE_CTX_get_error(second));
    }
    X509_STORE_CTX_free(second);
    return verified;
}

/* The hashed directories yield the one root that a chain needs. The bundle takes tens of
 * milliseconds and a megabyte, so it is loaded only once they have failed to. */
static int verify(X509_STORE_CTX *chain, void *arg)
{
    struct tls *tls = arg;
    if (X509_verify_cert(chain) == 1)
        return true;
    if (tls->has_bundle || !lacks_root(X509_STORE_CTX_get_error(chain)))
        return false;
    scoped_buf struct buf bundle = { 0 };
    roots_read_host(&bundle);
    add_roots(X509_STORE_CTX_get0_store(chain), buf_view(&bundle));
    tls->has_bundle = true;
    return verify_again(chain);
}

static void name_session(const struct purpose *purpose, char ret[static SESSION_NAME_SIZE])
{
    snprintf(ret, SESSION_NAME_SIZE, "%s %u", purpose->host->name, purpose->port);
}

static void session_free(void *session)
{
    SSL_SESSION_free(session);
}

/* Copies go in and out of the cache: OpenSSL spoils a session whose connection is cut. */
static int keep_session(SSL *ssl, SSL_SESSION *session)
{
    char name[SESSION_NAME_SIZE];
    name_session(purpose_of(ssl), name);
    SSL_SESSION *copy = SSL_SESSION_dup(session);
    if (copy)
        cache_put(&purpose_of(ssl)->tls->sessions, name, copy);
    return 0;
}

/* Resuming shows no certificate, so it must not outlast the one that was shown. */
static void offer_session(SSL *ssl)
{
    char name[SESSION_NAME_SIZE];
    name_session(purpose_of(ssl), name);
    SSL_SESSION *kept = cache_get(&purpose_of(ssl)->tls->sessions, name);
    const X509 *shown = kept ? SSL_SESSION_get0_peer(kept) : NULL;
    if (!shown || X509_cmp_current_time(X509_get0_notAfter(shown)) <= 0)
        return;
    SSL_SESSION *copy = SSL_SESSION_dup(kept);
    SSL_set_session(ssl, copy);
    SSL_SESSION_free(copy);
}

static SSL_CTX *connecting_context(struct tls *tls)
{
    SSL_CTX *context = context_new(TLS_client_method());
    if (!context || !SSL_CTX_load_verify_dir(context, ROOTS_DIRECTORIES)) {
        SSL_CTX_free(context);
        return NULL;
    }
    X509_STORE *store = SSL_CTX_get_cert_store(context);
    if (tls->extra_roots)
        add_roots(store, cursor_of(tls->extra_roots));
    /* What the operator lists is trusted, though it be an intermediate. */
    X509_STORE_set_flags(store, X509_V_FLAG_PARTIAL_CHAIN);
    SSL_CTX_set_verify(context, SSL_VERIFY_PEER, NULL);
    SSL_CTX_set_cert_verify_callback(context, verify, tls);
    SSL_CTX_set_session_cache_mode(context, SSL_SESS_CACHE_CLIENT | SSL_SESS_CACHE_NO_INTERNAL);
    SSL_CTX_sess_set_new_cb(context, keep_session);
    return context;
}

/* SNI is never an address (RFC 6066, 3). */
static bool expect_host(SSL *ssl, const struct host *host)
{
    X509_VERIFY_PARAM *param = SSL_get0_param(ssl);
    if (host->kind == HOST_ADDRESS)
        return X509_VERIFY_PARAM_set1_ip_asc(param, host->name);
    X509_VERIFY_PARAM_set_hostflags(param, X509_CHECK_FLAG_NO_PARTIAL_WILDCARDS);
    return SSL_set_tlsext_host_name(ssl, host->name) &&
           X509_VERIFY_PARAM_set1_host(param, host->name, 0) &&
           (host->kind != HOST_MACHINE || X509_VERIFY_PARAM_add1_host(param, "localhost", 0));
}

SSL *tls_connect(struct tls *tls, const struct host *host, uint16_t port, unsigned protocols)
{
    const char *list = protocol_list(protocols);
    tls->connecting = tls->connecting ?: connecting_context(tls);
    SSL *ssl = ssl_new(tls->connecting, (struct purpose){ tls, host, port, protocols });
    if (!ssl || !expect_host(ssl, host) ||
        SSL_set_alpn_protos(ssl, (const uint8_t *)list, (unsigned)strlen(list)) != 0) {
        SSL_free(ssl);
        return NULL;
    }
    offer_session(ssl);
    SSL_set_connect_state(ssl);
    return ssl;
}

static const char *hint_for(long error)
{
    if (lacks_root(error))
        return "if its authority is one of your own, list that under extra_ca_certs in node.yaml";
    if (error == X509_V_ERR_CERT_HAS_EXPIRED || error == X509_V_ERR_CERT_NOT_YET_VALID)
        return "check this machine's clock, or have the server's certificate renewed";
    return "use a name that the server's certificate has, or have the certificate replaced";
}

void tls_explain(const SSL *ssl, struct error *ret)
{
    const struct purpose *purpose = purpose_of(ssl);
    long error = SSL_get_verify_result(ssl);
    if (error != X509_V_OK) {
        error_set(ret, "upstream_untrusted", "the certificate of %s cannot be trusted: %s",
                  purpose->host->name, X509_verify_cert_error_string(error));
        error_set_hint(ret, "%s", hint_for(error));
    } else {
        error_set(ret, "upstream_tls_failed", "the TLS handshake with %s failed: %s",
                  purpose->host->name,
                  ERR_reason_error_string(ERR_peek_last_error()) ?: "the connection was closed");
        error_set_hint(ret, "check that port %u speaks TLS 1.2 or later", purpose->port);
    }
    ERR_clear_error();
}

/* The whole */

struct tls *tls_new(const char *extra_roots, struct error *err)
{
    struct authority *authority = tls_init() ? authority_new(time(NULL)) : NULL;
    if (!authority) {
        error_set(err, "sandbox_failed", "cannot make the sandbox's certificate authority: %s",
                  ERR_reason_error_string(ERR_peek_last_error()) ?: "OpenSSL failed");
        error_set_hint(err, "check that this machine's OpenSSL has P-256 and SHA-256");
        return NULL;
    }
    struct tls *tls = xnew(struct tls);
    *tls = (struct tls){ authority, extra_roots };
    cache_init(&tls->sessions, MAX_SESSIONS, session_free);
    return tls;
}

void tls_set_extra_roots(struct tls *tls, const char *extra_roots)
{
    tls->extra_roots = extra_roots;
}

void tls_free(struct tls *tls)
{
    if (!tls)
        return;
    cache_clear(&tls->sessions);
    SSL_CTX_free(tls->accepting);
    SSL_CTX_free(tls->connecting);
    authority_free(tls->authority);
    free(tls);
}

bool tls_renew(struct tls *tls)
{
    return authority_renew(tls->authority, time(NULL));
}

const char *tls_authority(const struct tls *tls)
{
    return authority_pem(tls->authority);
}

/* OpenSSL builds each table when it is first needed, so this shakes hands with itself. A child's
 * generator reseeds itself after fork(). */
void tls_prepare(void)
{
    struct error unheard; /* a supervisor will meet the same, and say so */
    struct tls *tls = tls_new(NULL, &unheard);
    if (!tls)
        return;
    tls_set_extra_roots(tls, tls_authority(tls));
    const struct host host = { HOST_NAME, "cordon.invalid" };
    SSL *ends[] = { tls_connect(tls, &host, 0, TLS_HTTP1), tls_accept(tls, &host, TLS_HTTP1) };
    BIO *near, *far;
    if (ends[0] && ends[1] && BIO_new_bio_pair(&near, 0, &far, 0)) {
        SSL_set_bio(ends[0], near, near);
        SSL_set_bio(ends[1], far, far);
        for (size_t flight = 0; flight < 4; flight++)
            SSL_do_handshake(ends[flight % 2]);
    }
    SSL_free(ends[0]);
    SSL_free(ends[1]);
    tls_free(tls);
    ERR_clear_error();
}
