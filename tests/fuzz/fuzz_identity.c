/* The input as a SPIFFE ID, a bundle, a certificate, a token, and the claims of a signed token. */
#include <openssl/err.h>
#include <regex.h>

#include "base/alloc.h"
#include "base/text.h"
#include "base/wire.h"
#include "identity/jwt.h"
#include "identity/keys.h"
#include "identity/svid.h"

enum {
    NOW = 1800000000,
};

static struct keys keys;
static struct bundle ours;
static regex_t shape, dots;

static void require(bool property)
{
    if (!property)
        abort();
}

static const struct bundle *find(void *owner, struct cursor domain, struct error *err)
{
    return cursor_is(domain, "example.org") ? &ours : NULL;
}

static const struct proof_context context = { find, NULL, "us", NOW *INT64_C(1000) };

static void check_id(struct cursor text)
{
    struct spiffe_id id;
    const char *why;
    scoped_free char *copy = xstrndup(text.len ? text.data : "", text.len);
    bool expected = strlen(copy) == text.len && text.len <= ID_MAX_BYTES &&
                    regexec(&shape, copy, 0, NULL, 0) == 0 &&
                    strcspn(copy + strlen(ID_SCHEME), "/") <= ID_MAX_DOMAIN &&
                    regexec(&dots, copy + strlen(ID_SCHEME), 0, NULL, 0) != 0;
    require(id_parse(text, &id, &why) == expected);
    require(!expected || strlen(ID_SCHEME) + id.domain.len + id.path.len == text.len);
}

/* What the node reads, a supervisor reads the same from the node's copy. */
static void check_bundle(struct cursor text)
{
    struct error err;
    scoped_bundle struct bundle first = { 0 }, second = { 0 };
    if (!bundle_parse(text, "example.org", &first, &err))
        return;
    scoped_json json_t *once = bundle_write(&first);
    require(once && bundle_read(once, &second, &err));
    scoped_json json_t *twice = bundle_write(&second);
    require(json_equal(once, twice) && first.key_count == second.key_count &&
            first.authority_count == second.authority_count);
}

/* Our keys are new, so nothing in the input was signed by them. */
static void check_forgeries(struct cursor text)
{
    struct error err;
    struct caller caller;
    scoped_certificate X509 *leaf = certificate_parse(text);
    require(!jwt_check(&context, text, &caller, &err));
    require(!leaf || !svid_check(&context, leaf, NULL, &caller, &err));
}

static void check_claims(struct cursor text)
{
    struct error err;
    struct caller caller;
    scoped_buf struct buf token = { 0 };
    scoped_json json_t *claims = json_parse(text, &err);
    if (!json_is_object(claims))
        return;
    require(jwt_make(&token, claims, &keys.generations[0].token_key));
    if (!jwt_check(&context, buf_view(&token), &caller, &err))
        return;
    require(text_after(caller.id, ID_SCHEME "example.org/") && caller.expires_ms > context.now_ms &&
            json_object_get(claims, "aud") &&
            json_number_value(json_object_get(claims, "exp")) > NOW);
    free(caller.id);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    if (keys.count == 0) {
        require(keys_rotate(&keys, "example.org", NOW, 1000));
        keys_publish(&keys, &ours);
        require(!regcomp(&shape, "^spiffe://[a-z0-9._-]+(/[a-zA-Z0-9._-]+)*$",
                         REG_EXTENDED | REG_NOSUB) &&
                !regcomp(&dots, "/\\.\\.?(/|$)", REG_EXTENDED | REG_NOSUB));
    }
    struct cursor text = { (const char *)data, size };
    check_id(text);
    check_bundle(text);
    check_forgeries(text);
    check_claims(text);
    ERR_clear_error();
    return 0;
}
