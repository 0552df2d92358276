/* SPIFFE IDs: spiffe://TRUST_DOMAIN/PATH (SPIFFE-ID, 2). Each has one spelling. */
#pragma once

#include "base/cursor.h"

#define ID_SCHEME "spiffe://"
#define ID_DEFAULT_PREFIX ID_SCHEME "openshell.local/openshell/sandbox/"

/* The path beneath which outside clients are named. No sandbox's prefix may begin with it. */
#define ID_CLIENT_PATH "/client/"

enum {
    ID_MAX_BYTES = 2048,
    ID_MAX_DOMAIN = 255,
};

struct spiffe_id {
    struct cursor domain;
    struct cursor path; /* from its first slash on; empty for the trust domain's own ID */
};

/* *ret borrows `text`. On failure *ret_why is a static phrase to follow "it". */
must_check bool id_parse(struct cursor text, struct spiffe_id *ret, const char **ret_why);

/* The same for the ID of a workload, which has a path. */
must_check bool id_parse_workload(struct cursor text, struct spiffe_id *ret, const char **ret_why);

must_check bool id_check_domain(struct cursor name, const char **ret_why);

/* The trust domain of an ID or a prefix that is known to be well formed. */
must_check char *id_domain(const char *id);
