#include "identity/verify.h"

#include <openssl/err.h>
#include <openssl/sha.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/text.h"
#include "credential/encode.h"
#include "identity/jwt.h"
#include "identity/svid.h"
#include "tls/cache.h"
#include "tls/tls.h"

enum {
    MAX_TOKENS = 256,
    MAX_CHAIN_BYTES = 32 << 10,
};

struct domain {
    const char *name, *fault; /* borrowed from the document */
    struct bundle bundle;
};

struct trust {
    json_t *document;
    struct domain *domains;
    size_t count;
};

struct verifier {
    char *id;
    SSL_CTX *context; /* NULL before the first load */
    struct trust trust;
    unsigned generation;
    struct cache tokens; /* struct caller, by the token's hash: comparing that leaks nothing */
};

static void trust_free(struct trust *trust)
{
    for (size_t i = 0; i < trust->count; i++)
        bundle_free(&trust->domains[i].bundle);
    free(trust->domains);
    json_decref(trust->document);
}

static bool trust_read(const char *text, struct trust *ret, struct error *err)
{
    const char *name;
    json_t *value;
    ret->document = json_parse(cursor_of(text), err);
    ret->domains = xcalloc(json_object_size(ret->document) + 1, sizeof *ret->domains);
    json_object_foreach (ret->document, name, value) {
        struct domain *domain = &ret->domains[ret->count++];
        *domain = (struct domain){ name, json_string_value(value) };
        if (!domain->fault && !bundle_read(value, &domain->bundle, err))
            return false;
    }
    return ret->document != NULL;
}

static const struct bundle *find_bundle(void *owner, struct cursor name, struct error *err)
{
    const struct trust *trust = owner;
    for (size_t i = 0; i < trust->count; i++) {
        const struct domain *domain = &trust->domains[i];
        if (!cursor_is(name, domain->name))
            continue;
        if (!domain->fault)
            return &domain->bundle;
        error_set(err, "identity_invalid", "the trust domain %s is not trusted now: %s",
                  domain->name, domain->fault);
        return NULL;
    }
    error_set(err, "identity_invalid", "the trust domain %.*s is not federated with this node",
              (int)name.len, name.data);
    return NULL;
}

static void caller_free(void *value)
{
    free(((struct caller *)value)->id);
    free(value);
}

struct verifier *verifier_new(const char *id)
{
    struct verifier *verifier = xnew(struct verifier);
    verifier->id = xstrdup(id);
    cache_init(&verifier->tokens, MAX_TOKENS, caller_free);
    return verifier;
}

/* The chain is judged afterwards, so that a refusal can be explained and audited. The handshake
 * still proves that the client holds the leaf's key. */
static int postpone(X509_STORE_CTX *chain, void *unused)
{
    return true;
}

/* A resumed session shows no chain, and could outlive its certificate or bundle. */
static SSL_CTX *make_context(const char *key_text, const char *certificate_text)
{
    SSL_CTX *context = tls_server_context();
    scoped_key EVP_PKEY *key = base64_read_private_key(key_text);
    scoped_certificate X509 *certificate = base64_read_certificate(certificate_text);
    if (!context || !key || !certificate ||
        !SSL_CTX_use_cert_and_key(context, certificate, key, NULL, 1)) {
        SSL_CTX_free(context);
        return NULL;
    }
    SSL_CTX_set_options(context, SSL_OP_NO_TICKET);
    SSL_CTX_set_num_tickets(context, 0);
    SSL_CTX_set_max_cert_list(context, MAX_CHAIN_BYTES);
    SSL_CTX_set_verify(context, SSL_VERIFY_PEER, NULL);
    SSL_CTX_set_cert_verify_callback(context, postpone, NULL);
    return context;
}

bool verifier_load(struct verifier *verifier, struct cursor delivery, struct error *err)
{
    const char *key, *certificate, *bundles;
    scoped(trust_free) struct trust trust = { 0 };
    bool whole = cursor_string(&delivery, &key) && cursor_string(&delivery, &certificate) &&
                 cursor_string(&delivery, &bundles) && tls_init();
    if (whole && !trust_read(bundles, &trust, err))
        return false;
    SSL_CTX *context = whole ? make_context(key, certificate) : NULL;
    ERR_clear_error();
    if (!context)
        return fail(err, "identity_failed", "the sandbox's own SVID cannot be loaded");
    SSL_CTX_free(verifier->context); /* open connections hold references of their own */
    verifier->context = context;
    if (!json_equal(trust.document, verifier->trust.document)) {
        struct trust old = verifier->trust;
        verifier->trust = trust;
        trust = old;
        cache_clear(&verifier->tokens);
        verifier->generation++;
    }
    return true;
}

unsigned verifier_generation(const struct verifier *verifier)
{
    return verifier->generation;
}

SSL *verifier_accept(struct verifier *verifier)
{
    SSL *ssl = verifier->context ? SSL_new(verifier->context) : NULL;
    if (ssl)
        SSL_set_accept_state(ssl);
    return ssl;
}

SSL *verifier_connect(struct verifier *verifier)
{
    SSL *ssl = verifier_accept(verifier);
    if (!ssl || !SSL_set_ssl_method(ssl, TLS_client_method())) {
        SSL_free(ssl);
        return NULL;
    }
    SSL_set_connect_state(ssl);
    return ssl;
}

static struct proof_context context_of(struct verifier *verifier)
{
    return (struct proof_context){ find_bundle, &verifier->trust, verifier->id,
                                   clock_ms(CLOCK_REALTIME) };
}

/* What OpenSSL queued would be taken for a fault of the next connection's. */
static bool conclude(bool verified, struct error *err)
{
    ERR_clear_error();
    return verified ||
           fail_hint(err, "present a current SVID from `cordon identity issue`, or from a trust "
                          "domain under identity.federate in node.yaml");
}

enum caller_proof verifier_check_peer(struct verifier *verifier, const SSL *ssl, struct caller *ret,
                                      struct error *err)
{
    X509 *leaf = SSL_is_init_finished(ssl) ? SSL_get0_peer_certificate(ssl) : NULL;
    if (!leaf)
        return CALLER_ABSENT;
    struct proof_context context = context_of(verifier);
    bool verified = svid_check(&context, leaf, SSL_get_peer_cert_chain(ssl), ret, err);
    return conclude(verified, err) ? CALLER_VERIFIED : CALLER_INVALID;
}

bool verifier_check_token(struct verifier *verifier, struct cursor token, struct caller *ret,
                          struct error *err)
{
    uint8_t hash[SHA256_DIGEST_LENGTH];
    char name[2 * sizeof hash + 1];
    if (!SHA256((const uint8_t *)token.data, token.len, hash))
        return conclude(proof_invalid(err, "the token cannot be hashed"), err);
    text_hex(name, hash, sizeof hash);

    struct proof_context context = context_of(verifier);
    struct caller *known = cache_get(&verifier->tokens, name);
    if (!known || known->expires_ms <= context.now_ms) {
        struct caller found = { 0 };
        if (!conclude(jwt_check(&context, token, &found, err), err))
            return false;
        known = xnew(struct caller);
        *known = found;
        cache_put(&verifier->tokens, name, known);
    }
    *ret = (struct caller){ xstrdup(known->id), known->expires_ms };
    return true;
}
