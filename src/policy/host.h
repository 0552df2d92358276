/* Host names in their normal form. A name is normalized once, and what was judged is dialled. */
#pragma once

#include "base/cursor.h"
#include "policy/address.h"

#define HOST_MACHINE_NAME "host.cordon.internal"
#define HOST_SANDBOX_SUFFIX ".cordon.internal"

enum {
    HOST_NAME_SIZE = 254,
};

enum host_kind {
    HOST_NAME,     /* to be looked up */
    HOST_ADDRESS,  /* an IP address, however it was spelt */
    HOST_MACHINE,  /* host.cordon.internal or an alias: the host's loopback */
    HOST_INTERNAL, /* any other name in cordon.internal: never looked up */
    HOST_PATTERN,  /* only from host_parse_pattern */
};

/* Two hosts are the same if their names are. */
struct host {
    enum host_kind kind;
    char name[HOST_NAME_SIZE]; /* lower case, no trailing dot, no brackets */
    struct in6_addr address;   /* for HOST_ADDRESS */
};

/* Takes a name, an IPv4 address in any spelling of inet_aton(3), or an IPv6 address with or without
 * brackets; no port. On failure *ret_why, if asked for, is a static phrase to follow "it". */
must_check bool host_parse(struct cursor text, struct host *ret, const char **ret_why);
void host_from_address(const struct in6_addr *address, struct host *ret);

/* NAME:PORT, with an IPv6 address in brackets. */
must_check char *host_with_port(const char *name, unsigned port);

/* The same for a policy, where `*` is one label or part of the first, and a leading `**` is one or
 * more labels. */
must_check bool host_parse_pattern(struct cursor text, struct host *ret, const char **ret_why);

/* For what only holds back: fewer labels may follow a wildcard; `*` or `**` alone is any host. */
must_check bool host_parse_broad(struct cursor text, struct host *ret);

/* Both in normal form. */
bool host_matches(const char *pattern, const char *name);

/* The labels after a pattern's last wildcard. */
const char *host_pattern_suffix(const char *pattern);

/* A name without its first label; after the last "", and then NULL. */
const char *host_next_suffix(const char *name);
