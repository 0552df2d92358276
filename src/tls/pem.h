/* Certificates as text (RFC 7468). OpenSSL's reader wants each marker alone on its line, cannot say
 * where a fault is, and takes a hundred times longer, as it decodes each public key. */
#pragma once

#include "base/buf.h"
#include "base/cursor.h"

/* Start one as (struct pem){ .rest = text }. */
struct pem {
    struct cursor rest;
    const char *at;    /* where the last certificate began, or the fault is */
    const char *fault; /* a static phrase, once there is one */
};

/* Replaces `der` with the next certificate's bytes, which it does not check. Passes over whatever
 * lies between certificates, keys too, and over white space within them. False at the end or at a
 * fault, after which it can be called again for the certificates that follow. */
must_check bool pem_next(struct pem *pem, struct buf *der);

void pem_write(struct buf *out, struct cursor der);
