/* AWS Signature Version 4. A client signs with placeholders; that signature is taken off, and the
 * request is signed again as it will be sent. Errors are signing_failed. */
#pragma once

#include <time.h>

#include "base/strv.h"
#include "http/head.h"
#include "policy/request.h"

enum {
    SIGV4_MAX_NAME = 63
};

struct sigv4_key {
    const char *id, *secret;
    const char *token; /* may be NULL */
};

struct sigv4_plan {
    bool wanted;
    char service[SIGV4_MAX_NAME + 1], region[SIGV4_MAX_NAME + 1];
    struct cursor signed_fields; /* the client's choice, as `a;b;c` */
    struct cursor payload;       /* what stands for the body; empty to hash it */
    bool declares_payload;       /* in x-amz-content-sha256 */
};

/* Whether the signature has to be made from the whole body. */
bool sigv4_needs_body(enum signing signing, const struct http_head *head);

/* Reads the client's signature and removes it. None is wanted on a URL that someone else presigned,
 * nor where neither the client nor the policy names a service. */
must_check bool sigv4_prepare(const struct endpoint_options *options, struct http_head *head,
                              struct sigv4_plan *ret, struct error *err);

/* Adds fields that are views of strings added to `storage`. `body` is NULL if it streams. */
must_check bool sigv4_sign(const struct sigv4_plan *plan, const struct sigv4_key *key, time_t now,
                           struct http_head *head, const struct cursor *body, struct strv *storage,
                           struct error *err);

/* S3 and its relatives, which have rules of their own. */
bool sigv4_is_s3(const struct sigv4_plan *plan);
