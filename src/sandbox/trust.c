#include "sandbox/trust.h"

#include "base/alloc.h"
#include "base/text.h"

#define INSTEAD "=" TRUST_DIR "/" TRUST_BUNDLE
#define BESIDES "=" TRUST_DIR "/" TRUST_ADDED

/* For programs that bring their own roots, or look for the host's where they are not. */
static const char *const variables[] = {
    "SSL_CERT_FILE" INSTEAD, /* OpenSSL, and so Python and Ruby; Go, rustls, httpx, uv */
    "CURL_CA_BUNDLE" INSTEAD,
    "REQUESTS_CA_BUNDLE" INSTEAD,
    "HTTPLIB2_CA_CERTS" INSTEAD,
    "CLOUDSDK_CORE_CUSTOM_CA_CERTS_FILE" INSTEAD,
    "GRPC_DEFAULT_SSL_ROOTS_FILE_PATH" INSTEAD,
    "NIX_SSL_CERT_FILE" INSTEAD,
    "PERL_LWP_SSL_CA_FILE" INSTEAD,
    "HEX_CACERTS_PATH" INSTEAD,
    "NODE_EXTRA_CA_CERTS" BESIDES, /* and Bun */
    "DENO_CERT" BESIDES,

    /* These beat the tool's own settings. Where it has none, it finds the bundle without them. */
    "GIT_SSL_CAINFO" INSTEAD,
    "PIP_CERT" INSTEAD,
    "CARGO_HTTP_CAINFO" INSTEAD,
    "AWS_CA_BUNDLE" INSTEAD,
};

enum {
    OVERRIDING = 4,
};

char *trust_recipe(bool with_authority, const char *extra_roots)
{
    if (!with_authority && !extra_roots)
        return NULL;
    return xasprintf("%s%s", with_authority ? TRUST_WITH_AUTHORITY : "", extra_roots ?: "");
}

bool trust_sets_variable(const char *name)
{
    for (size_t i = 0; i < ARRAY_LEN(variables); i++) {
        const char *rest = text_after(variables[i], name);
        if (rest && *rest == '=')
            return true;
    }
    return false;
}

void trust_add_variables(struct strv *env)
{
    for (size_t i = 0; i < ARRAY_LEN(variables); i++)
        strv_add(env, variables[i]);
}

void trust_add_standby_variables(struct strv *env)
{
    for (size_t i = 0; i < ARRAY_LEN(variables) - OVERRIDING; i++)
        strv_add(env, variables[i]);
}
