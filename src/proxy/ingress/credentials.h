/* Who is behind each request on a connection from outside: the holder of its certificate or,
 * without one, of the request's token. */
#pragma once

#include "http/head.h"
#include "identity/verify.h"

/* Zero-initialized is a new connection. */
struct credentials {
    bool checked;
    unsigned generation;
    struct caller certified, bearer;
};

void credentials_free(struct credentials *credentials);

/* Gives an ID that lasts until the next call, or NULL. A token is taken out of the head, so that
 * the service cannot present it elsewhere. `verifier` and `ssl` may be NULL. */
must_check const char *credentials_check(struct credentials *credentials, struct verifier *verifier,
                                         const SSL *ssl, struct http_head *head, struct error *err);
