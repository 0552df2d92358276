/* The synthetic addresses that stand for names inside a sandbox. An address keeps its name for as
 * long as the sandbox runs, because programs cache answers for as long as they like. */
#pragma once

#include <netinet/in.h>

#include "base/scope.h"

/* This one has its address from the start, beyond those that are handed out, so that a hook need
 * trust no resolver. */
#define PORTAL_NAME "cordon.internal"
#define PORTAL_ADDRESS 0xc613fffeU /* 198.19.255.254 */

enum {
    NAMES_MAX = 1 << 16,
};

/* Zero-initialized is empty. */
struct names {
    void *by_name; /* a tree, since the workload picks the keys and could make a hash collide */
    struct name **by_index;
    size_t count;
};

void names_free(struct names *names);

/* `name` is in normal form. False if it is new and the table is full. */
must_check bool names_address(struct names *names, const char *name, struct in_addr *ret);

/* Whether `address` is in 198.18.0.0/15, and the name that has it, or NULL. */
bool names_cover(const struct in6_addr *address);
const char *names_find(const struct names *names, const struct in6_addr *address);
