#include "proxy/names.h"

#include <search.h>
#include <string.h>

#include "base/alloc.h"

static const uint32_t RANGE = 198U << 24 | 18U << 16, RANGE_MASK = ~0U << 17;
static const uint32_t FIRST = 2; /* .0 is the network and .1 the sandbox */

struct name {
    char *text;
    uint32_t index;
};

static int compare(const void *left, const void *right)
{
    return strcmp(((const struct name *)left)->text, ((const struct name *)right)->text);
}

static void name_free(void *name)
{
    free(((struct name *)name)->text);
    free(name);
}

void names_free(struct names *names)
{
    tdestroy(names->by_name, name_free);
    free(names->by_index);
    *names = (struct names){ 0 };
}

static struct name *add(struct names *names, const char *text)
{
    struct name *name = xnew(struct name);
    *name = (struct name){ xstrdup(text), (uint32_t)names->count };
    if (!tsearch(name, &names->by_name, compare))
        abort();
    if ((names->count & (names->count - 1)) == 0)
        names->by_index = xreallocarray(names->by_index, 2 * names->count + 1, sizeof(void *));
    names->by_index[names->count++] = name;
    return name;
}

bool names_address(struct names *names, const char *name, struct in_addr *ret)
{
    struct name **known = tfind(&(struct name){ .text = (char *)name }, &names->by_name, compare);
    if (!known && names->count == NAMES_MAX)
        return false;
    ret->s_addr = htonl(RANGE + FIRST + (known ? *known : add(names, name))->index);
    return true;
}

bool names_cover(const struct in6_addr *address)
{
    return IN6_IS_ADDR_V4MAPPED(address) && (ntohl(address->s6_addr32[3]) & RANGE_MASK) == RANGE;
}

const char *names_find(const struct names *names, const struct in6_addr *address)
{
    if (names_cover(address) && ntohl(address->s6_addr32[3]) == PORTAL_ADDRESS)
        return PORTAL_NAME;
    uint32_t index = ntohl(address->s6_addr32[3]) - RANGE - FIRST;
    return names_cover(address) && index < names->count ? names->by_index[index]->text : NULL;
}
