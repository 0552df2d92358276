/* Identities for clients outside any sandbox, and the bundle. */
#include <openssl/pem.h>

#include "base/alloc.h"
#include "base/text.h"
#include "base/wipe.h"
#include "credential/encode.h"
#include "node/api.h"
#include "node/identity.h"
#include "node/identity_authority.h"
#include "node/store.h"
#include "policy/duration.h"

enum {
    MAX_NAME = 255,
    MAX_AUDIENCES = 4, /* so that the longest token is within JWT_MAX_BYTES */
};

/* Listeners get a new key before anything that it signed can be shown to them. */
static bool open_signer(struct node *node, const json_t *settings, struct signer *ret,
                        struct error *err)
{
    if (!signer_open(node, settings, json_get_string(settings, "prefix"), ret, err))
        return false;
    if (ret->rotated)
        identity_deliver_all(node);
    return true;
}

static bool check_name(const char *name, const char *id, struct error *err)
{
    struct spiffe_id parsed;
    const char *why;
    if (strlen(name) <= MAX_NAME && !strchr(name, '/') &&
        id_parse_workload(cursor_of(id), &parsed, &why))
        return true;
    error_set(err, "bad_request", "'%.300s' cannot name a client", name);
    return fail_hint(err, "use up to %d letters, digits, `.`, `-` and `_`", MAX_NAME);
}

static bool read_ttl(const json_t *request, const json_t *settings, bool token, time_t *ret,
                     struct error *err)
{
    const json_t *lifetimes = json_object_get(settings, "lifetimes");
    const json_t *ttl = json_object_get(request, "ttl");
    json_int_t most = json_get_integer(lifetimes, "authority") / KEYS_OVERLAPS;
    uint64_t ms = 0;
    *ret = json_get_integer(lifetimes, token ? "token" : "client");
    if (ttl)
        *ret = duration_parse(json_string_value(ttl) ?: "", &ms) ? (time_t)(ms / 1000) : 0;
    if (*ret > 0 && *ret <= most)
        return true;
    error_set(err, "bad_request", "the ttl must be a time from 1 to %lld seconds", most);
    return fail_hint(err, "write it like 10m or 12h; the limit is a quarter of "
                          "identity.lifetimes.authority in node.yaml");
}

/* A sandbox keeps the ID that it was made with. One that does not exist yet will get this one. */
static char *resolve_audience(struct node *node, const json_t *settings, const char *audience,
                              struct error *err)
{
    scoped_free char *id = xstrdup(audience);
    if (!strchr(audience, '/')) {
        scoped_json json_t *found = store_find(node->store, STORE_SANDBOX, audience, err);
        if (!found)
            return NULL;
        const char *known = json_get_string(json_array_get(found, 0), "identity");
        free(id);
        id = known ? xstrdup(known)
                   : xasprintf("%s%s", json_get_string(settings, "prefix"), audience);
    }
    struct spiffe_id parsed;
    const char *why;
    if (id_parse(cursor_of(id), &parsed, &why))
        return move_ptr(&id);
    error_set(err, "bad_request", "'%.300s' cannot be an audience: it %s", audience, why);
    error_set_hint(err, "give the name or the SPIFFE ID of the sandbox to be called");
    return NULL;
}

static bool add_token(const struct call *call, const json_t *settings, const struct signer *signer,
                      time_t seconds, json_t *answer, struct error *err)
{
    const json_t *asked = json_object_get(call->request, "audience");
    if (json_array_size(asked) == 0 || json_array_size(asked) > MAX_AUDIENCES) {
        error_set(err, "bad_request", "a token needs from 1 to %d audiences", MAX_AUDIENCES);
        return fail_hint(err, "name the sandbox to be called, with --audience");
    }
    json_t *audiences = json_array();
    json_object_set_new(answer, "audience", audiences);
    for (size_t i = 0; i < json_array_size(asked); i++) {
        const char *audience = json_string_value(json_array_get(asked, i)) ?: "";
        scoped_free char *id = resolve_audience(call->node, settings, audience, err);
        if (!id)
            return false;
        json_array_append_new(audiences, json_string(id));
    }
    scoped_buf struct buf token = { .secret = true };
    return signer_write_token(signer, json_get_string(answer, "id"), audiences, seconds, &token,
                              err) &&
           json_object_set_new(answer, "token", json_string(token.data)) == 0;
}

static json_t *key_as_pem(const EVP_PKEY *key)
{
    BIO *memory = BIO_new(BIO_s_secmem());
    char *text;
    long len = memory && PEM_write_bio_PrivateKey(memory, key, NULL, NULL, 0, NULL, NULL)
                   ? BIO_get_mem_data(memory, &text)
                   : 0;
    json_t *pem = len > 0 ? json_stringn(text, (size_t)len) : NULL;
    BIO_free(memory);
    return pem;
}

static bool add_certificate(const struct signer *signer, time_t seconds, json_t *answer,
                            struct error *err)
{
    scoped_svid struct svid svid = { 0 };
    scoped_buf struct buf pem = { 0 };
    const struct strv no_hosts = { 0 };
    if (!signer_certify(signer, json_get_string(answer, "id"), &no_hosts, seconds, &svid, err))
        return false;
    return (certificate_write_pem(&pem, svid.certificate) &&
            json_object_set_new(answer, "certificate", json_string(pem.data)) == 0 &&
            json_object_set_new(answer, "key", key_as_pem(svid.key)) == 0) ||
           signer_fail("write a certificate", err);
}

static bool serve_issue(const struct call *call, struct error *err)
{
    WIPE_JSON_IF(true);
    scoped_json json_t *settings = identity_settings(call->node, err);
    if (!settings)
        return false;
    const char *name = json_get_string(call->request, "name") ?: "";
    bool token = json_object_get(call->request, "audience");
    scoped_free char *domain = id_domain(json_get_string(settings, "prefix"));
    scoped_free char *id = xasprintf(ID_SCHEME "%s" ID_CLIENT_PATH "%s", domain, name);
    scoped_signer struct signer signer = { 0 };
    time_t seconds;
    if (!check_name(name, id, err) || !read_ttl(call->request, settings, token, &seconds, err) ||
        !open_signer(call->node, settings, &signer, err))
        return false;

    scoped_buf struct buf pem = { 0 };
    scoped_json json_t *bundle = signer_bundle(&signer, &pem, err);
    scoped_json json_t *answer =
        json_pack("{s:s, s:I, s:s}", "id", id, "expires", (json_int_t)(signer.now + seconds) * 1000,
                  "bundle", pem.data ?: "");
    return bundle &&
           (token ? add_token(call, settings, &signer, seconds, answer, err)
                  : add_certificate(&signer, seconds, answer, err)) &&
           call_reply(call, move_ptr(&answer));
}

static bool serve_bundle(const struct call *call, struct error *err)
{
    scoped_json json_t *settings = identity_settings(call->node, err);
    scoped_signer struct signer signer = { 0 };
    if (!settings || !open_signer(call->node, settings, &signer, err))
        return false;
    scoped_buf struct buf pem = { 0 };
    json_t *bundle = signer_bundle(&signer, &pem, err);
    return bundle && call_reply(call, json_pack("{s:s, s:o, s:s}", "trust_domain", signer.domain,
                                                "bundle", bundle, "pem", pem.data));
}

const struct api_route identity_routes[] = {
    { "POST", "/v1/identities", NO_SANDBOX, serve_issue },
    { "GET", "/v1/identity/bundle", NO_SANDBOX, serve_bundle },
    { 0 },
};
