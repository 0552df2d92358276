#include "proxy/ingress/credentials.h"

#include "base/clock.h"
#include "http/message.h"

void credentials_free(struct credentials *credentials)
{
    free(credentials->certified.id);
    free(credentials->bearer.id);
    *credentials = (struct credentials){ 0 };
}

static bool lacks_identity(struct error *err, const char *why)
{
    error_set(err, "identity_required", "%s", why);
    return fail_hint(err,
                     "Use TLS, with an X.509-SVID as the client's certificate or a JWT-SVID as "
                     "a bearer token: see `cordon identity issue`.");
}

/* A connection can outlast its certificate, and the bundle that vouched for it. */
static bool check_certificate(struct credentials *credentials, struct verifier *verifier,
                              const SSL *ssl, struct error *err)
{
    if (credentials->checked && credentials->generation == verifier_generation(verifier) &&
        (!credentials->certified.id ||
         clock_ms(CLOCK_REALTIME) < credentials->certified.expires_ms))
        return true;
    credentials_free(credentials);
    credentials->generation = verifier_generation(verifier);
    credentials->checked =
        verifier_check_peer(verifier, ssl, &credentials->certified, err) != CALLER_INVALID;
    return credentials->checked;
}

/* RFC 6750, 2.1 */
static bool check_token(struct credentials *credentials, struct verifier *verifier,
                        struct http_head *head, struct error *err)
{
    struct cursor token = http_field_value(head, "authorization"), scheme;
    free(move_ptr(&credentials->bearer.id));
    if (!cursor_until(&token, ' ', &scheme) || !http_text_is(scheme, "bearer"))
        return lacks_identity(err, "the caller has shown neither a certificate nor a token");
    if (!verifier_check_token(verifier, http_trimmed(token), &credentials->bearer, err))
        return false;
    http_remove_field(head, "authorization");
    return true;
}

const char *credentials_check(struct credentials *credentials, struct verifier *verifier,
                              const SSL *ssl, struct http_head *head, struct error *err)
{
    if (!ssl || !verifier) {
        lacks_identity(err, "this listener speaks only TLS");
        return NULL;
    }
    if (!check_certificate(credentials, verifier, ssl, err))
        return NULL;
    if (credentials->certified.id)
        return credentials->certified.id;
    return check_token(credentials, verifier, head, err) ? credentials->bearer.id : NULL;
}
