/* Where the API server is, and who we are to it: from kubeconfig files, read as kubectl reads them,
 * or else from the service account of the pod that we run in. */
#pragma once

#include "base/json.h"

/* Each may be empty. The certificate and the key are PEM. */
struct credential {
    struct buf token, certificate, key;
};

/* A program that prints a credential. */
struct plugin {
    struct strv argv, env;
    char *version, *install_hint;
    bool wants_cluster;
};

struct kubeconfig {
    char *context; /* NULL in a cluster */
    char *namespace;
    char *server, *server_name, *proxy;
    struct buf authority; /* PEM; empty for the system's roots */
    struct credential credential;
    struct plugin plugin; /* only if there is no other credential */
};

#define scoped_kubeconfig scoped(kubeconfig_free) struct kubeconfig

/* `site` may name a `context` and a `namespace`. The secret in `provided`, the credential of
 * `capabilities`, is a token that takes the place of the context's user. Free *ret in any case. */
must_check bool kubeconfig_load(const json_t *site, const json_t *provided, struct kubeconfig *ret,
                                struct error *err);
void kubeconfig_free(struct kubeconfig *config);
void credential_free(struct credential *credential);
