/* IP addresses, and which of them a sandbox may be connected to. IPv4 is held as ::ffff:a.b.c.d. */
#pragma once

#include <netinet/in.h>

#include "base/scope.h"

enum {
    ADDRESS_TEXT_SIZE = INET6_ADDRSTRLEN,
    CIDR_TEXT_SIZE = INET6_ADDRSTRLEN + 4,
};

struct in6_addr address_from_v4(struct in_addr v4);

/* Dotted decimal or RFC 4291 text, with no brackets, zone or leading zeros. */
must_check bool address_parse(const char *text, struct in6_addr *ret);

/* The one spelling: dotted decimal, or RFC 5952. */
void address_format(const struct in6_addr *address, char out[static ADDRESS_TEXT_SIZE]);

struct cidr {
    struct in6_addr base; /* with the bits past `bits` clear */
    unsigned bits;        /* of 128 */
};

/* ADDRESS/BITS, or an address alone. */
must_check bool cidr_parse(const char *text, struct cidr *ret);
void cidr_format(const struct cidr *cidr, char out[static CIDR_TEXT_SIZE]);

/* An IPv6 range holds no IPv4 address, even ::/0. */
bool cidr_contains(const struct cidr *cidr, const struct in6_addr *address);

enum address_scope {
    ADDRESS_PUBLIC,
    ADDRESS_PRIVATE,   /* for an exact host, or by allowed_ips */
    ADDRESS_FORBIDDEN, /* this machine, its link or its cloud's metadata: never */
};

struct address_class {
    enum address_scope scope;
    const char *name; /* "loopback", "link-local", "private"... */
};

/* An address that carries an IPv4 one (NAT64, 6to4) is no more public than that one. */
struct address_class address_classify(const struct in6_addr *address);
