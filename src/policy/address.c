#include "policy/address.h"

#include <arpa/inet.h>
#include <stdio.h>
#include <string.h>

#include "base/text.h"

enum {
    V4_OFFSET = 12,
    V4_PREFIX_BITS = 96,
};

struct in6_addr address_from_v4(struct in_addr v4)
{
    struct in6_addr address = { .s6_addr = { [10] = 0xff, 0xff } };
    memcpy(address.s6_addr + V4_OFFSET, &v4, sizeof v4);
    return address;
}

bool address_parse(const char *text, struct in6_addr *ret)
{
    struct in_addr v4;
    if (inet_pton(AF_INET, text, &v4) != 1)
        return inet_pton(AF_INET6, text, ret) == 1;
    *ret = address_from_v4(v4);
    return true;
}

void address_format(const struct in6_addr *address, char out[static ADDRESS_TEXT_SIZE])
{
    if (IN6_IS_ADDR_V4MAPPED(address))
        inet_ntop(AF_INET, address->s6_addr + V4_OFFSET, out, ADDRESS_TEXT_SIZE);
    else
        inet_ntop(AF_INET6, address, out, ADDRESS_TEXT_SIZE);
}

static struct in6_addr masked(struct in6_addr address, unsigned bits)
{
    for (unsigned i = bits / 8; i < sizeof address; i++)
        address.s6_addr[i] &= i == bits / 8 ? (uint8_t)(0xff00 >> bits % 8) : 0;
    return address;
}

bool cidr_parse(const char *text, struct cidr *ret)
{
    char base[ADDRESS_TEXT_SIZE] = "";
    size_t len = strcspn(text, "/");
    if (len >= sizeof base)
        return false;
    memcpy(base, text, len);

    struct in6_addr address;
    unsigned implied = strchr(base, ':') ? 0 : V4_PREFIX_BITS;
    uint64_t bits = 128 - implied;
    if (!address_parse(base, &address) ||
        (text[len] && !text_to_number(text + len + 1, bits, &bits)))
        return false;
    ret->bits = implied + (unsigned)bits;
    ret->base = masked(address, ret->bits);
    return true;
}

void cidr_format(const struct cidr *cidr, char out[static CIDR_TEXT_SIZE])
{
    address_format(&cidr->base, out);
    size_t len = strlen(out);
    unsigned implied = IN6_IS_ADDR_V4MAPPED(&cidr->base) ? V4_PREFIX_BITS : 0;
    snprintf(out + len, CIDR_TEXT_SIZE - len, "/%u", cidr->bits - implied);
}

bool cidr_contains(const struct cidr *cidr, const struct in6_addr *address)
{
    struct in6_addr base = masked(*address, cidr->bits);
    return IN6_IS_ADDR_V4MAPPED(address) == IN6_IS_ADDR_V4MAPPED(&cidr->base) &&
           memcmp(&base, &cidr->base, sizeof base) == 0;
}

/* clang-format off */
#define V4(bits, ...) { { .s6_addr = { [10] = 0xff, 0xff, __VA_ARGS__ } }, V4_PREFIX_BITS + (bits) }
#define V6(bits, ...) { { .s6_addr = { __VA_ARGS__ } }, (bits) }
/* clang-format on */

/* IANA's special-purpose registries (RFC 6890), and the metadata services that lie outside
 * link-local space. The first range that holds an address decides. */
static const struct {
    struct cidr range;
    struct address_class class;
} ranges[] = {
    { V4(32, 169, 254, 169, 254), { ADDRESS_FORBIDDEN, "cloud metadata" } },
    { V4(32, 100, 100, 100, 200), { ADDRESS_FORBIDDEN, "cloud metadata" } }, /* Alibaba */
    { V4(32, 168, 63, 129, 16), { ADDRESS_FORBIDDEN, "cloud metadata" } },   /* Azure */
    { V4(32, 192, 0, 0, 192), { ADDRESS_FORBIDDEN, "cloud metadata" } },     /* Oracle */
    { V4(8, 0), { ADDRESS_FORBIDDEN, "unspecified" } },
    { V4(8, 127), { ADDRESS_FORBIDDEN, "loopback" } },
    { V4(16, 169, 254), { ADDRESS_FORBIDDEN, "link-local" } },
    { V4(4, 224), { ADDRESS_FORBIDDEN, "multicast" } },
    { V4(32, 255, 255, 255, 255), { ADDRESS_FORBIDDEN, "broadcast" } },
    { V4(8, 10), { ADDRESS_PRIVATE, "private" } },
    { V4(12, 172, 16), { ADDRESS_PRIVATE, "private" } },
    { V4(16, 192, 168), { ADDRESS_PRIVATE, "private" } },
    { V4(10, 100, 64), { ADDRESS_PRIVATE, "shared" } },
    { V4(15, 198, 18), { ADDRESS_PRIVATE, "benchmarking" } },
    { V4(24, 192, 0, 2), { ADDRESS_PRIVATE, "documentation" } },
    { V4(24, 198, 51, 100), { ADDRESS_PRIVATE, "documentation" } },
    { V4(24, 203, 0, 113), { ADDRESS_PRIVATE, "documentation" } },
    { V4(24, 192, 0, 0), { ADDRESS_PRIVATE, "reserved" } },
    { V4(24, 192, 88, 99), { ADDRESS_PRIVATE, "reserved" } },
    { V4(4, 240), { ADDRESS_PRIVATE, "reserved" } },
    { V4(0, 0), { ADDRESS_PUBLIC, "public" } },

    { V6(32, 0xfd, 0x00, 0x0e, 0xc2), { ADDRESS_FORBIDDEN, "cloud metadata" } }, /* AWS */
    { V6(128, 0xfd, 0x20, 0x00, 0xce, [14] = 0x02, 0x54),
      { ADDRESS_FORBIDDEN, "cloud metadata" } }, /* Google */
    { V6(128, 0), { ADDRESS_FORBIDDEN, "unspecified" } },
    { V6(128, [15] = 1), { ADDRESS_FORBIDDEN, "loopback" } },
    { V6(64, 0), { ADDRESS_FORBIDDEN, "obsolete IPv4-in-IPv6" } },
    { V6(10, 0xfe, 0x80), { ADDRESS_FORBIDDEN, "link-local" } },
    { V6(8, 0xff), { ADDRESS_FORBIDDEN, "multicast" } },
    { V6(7, 0xfc), { ADDRESS_PRIVATE, "private" } },
    { V6(32, 0x20, 0x01, 0x0d, 0xb8), { ADDRESS_PRIVATE, "documentation" } },
    { V6(20, 0x3f, 0xff), { ADDRESS_PRIVATE, "documentation" } },
    { V6(23, 0x20, 0x01), { ADDRESS_PRIVATE, "reserved" } }, /* Teredo among them */
    { V6(3, 0x20), { ADDRESS_PUBLIC, "public" } },
};

/* Where a gateway would take an IPv4 address from. */
static const struct {
    struct cidr range;
    size_t offset;
    bool local; /* whether the range itself is private */
} carriers[] = {
    { V6(96, 0x00, 0x64, 0xff, 0x9b), V4_OFFSET, false },            /* RFC 6052 */
    { V6(48, 0x00, 0x64, 0xff, 0x9b, 0x00, 0x01), V4_OFFSET, true }, /* RFC 8215 */
    { V6(16, 0x20, 0x02), 2, false },                                /* RFC 3056 */
};

static struct address_class class_of_range(const struct in6_addr *address)
{
    for (size_t i = 0; i < ARRAY_LEN(ranges); i++)
        if (cidr_contains(&ranges[i].range, address))
            return ranges[i].class;
    return (struct address_class){ ADDRESS_PRIVATE, "reserved" };
}

struct address_class address_classify(const struct in6_addr *address)
{
    for (size_t i = 0; i < ARRAY_LEN(carriers); i++) {
        if (!cidr_contains(&carriers[i].range, address))
            continue;
        struct in_addr v4;
        memcpy(&v4, address->s6_addr + carriers[i].offset, sizeof v4);
        struct in6_addr carried = address_from_v4(v4);
        struct address_class class = class_of_range(&carried);
        if (class.scope != ADDRESS_PUBLIC || !carriers[i].local)
            return class;
    }
    return class_of_range(address);
}
