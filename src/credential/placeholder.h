/* What a workload holds in place of a secret. */
#pragma once

#include "base/cursor.h"
#include "base/error.h"

enum {
    SECRET_MIN_BYTES = 8, /* anything shorter would be found in replies by chance */
    SECRET_MAX_BYTES = 16 << 10,
};

/* Whether `secret` can be kept from a workload: of a length within those limits, printable ASCII,
 * and with no space at either end. Fails with secret_invalid, and never quotes it. */
must_check bool secret_check(const char *secret, struct error *err);

/* A new random placeholder, to free(). Of the secret it has a well-known prefix such as `ghp_`, the
 * length unless that is too short, and the kind: hexadecimal, a UUID, a JWT or other. It needs no
 * escaping anywhere. */
must_check char *placeholder_make(const char *secret);

/* Every placeholder holds a mark that checks itself, so that one is known without any keyring, and
 * chance makes none. This is where the first mark in `text` begins, or NULL. */
const char *placeholder_find_mark(struct cursor text);
