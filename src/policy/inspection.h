/* What an effective endpoint says about requests, loaded. An endpoint is one of three things:
 *
 *     ruled     it has a protocol, and allows what its rules do
 *     open      it has none, and allows everything unless a ruled endpoint shares the connection
 *     a limit   it has only deny rules, from a file that may only narrow, and allows nothing */
#pragma once

#include "policy/matcher.h"
#include "policy/pattern.h"

enum {
    INSPECTION_BODY_BYTES = 4 << 20,
    INSPECTION_MAX_BODY_BYTES = 64 << 20,
};

enum inspection_role {
    ROLE_OPEN,
    ROLE_RULED,
    ROLE_LIMIT,
};

struct registered_query {
    struct cursor id;
    struct operation operation;
};

struct inspection {
    enum inspection_role role;
    enum protocol protocol;
    struct pattern path; /* empty for all */
    size_t specificity;  /* of the path: its bytes other than `*` */
    struct matchers allows, denies;
    bool audit, allow_encoded_slash, skips_tls, allow_uninspected;
    size_t body_limit; /* 0 unless it is given */

    bool lax_tool_names, all_methods;
    const json_t *mcp_versions;
    struct registered_query *registered; /* sorted */
    size_t registered_count;

    const char *provider;
    bool body_rewrite, websocket_rewrite;
    enum signing signing;
    const char *signing_service, *signing_region;

    bool preset; /* `allows` is that of its `access`, and not its own */
};

/* As a policy spells them, from SIGNING_SIGV4 on, ending with NULL. */
extern const char *const signing_names[];

enum protocol inspection_protocol(const json_t *endpoint);
enum inspection_role inspection_role(const json_t *endpoint);

/* Borrows `endpoint`. NULL if that is not in the effective form. */
must_check struct inspection *inspection_new(const json_t *endpoint);
void inspection_free(struct inspection *inspection);

/* What the document of that id does, or NULL. */
const struct operation *inspection_find_registered(const struct inspection *inspection,
                                                   struct cursor id);
