#include "policy/host.h"

#include <arpa/inet.h>
#include <string.h>

#include "base/alloc.h"
#include "base/text.h"
#include "policy/glob.h"

enum {
    LABEL_MAX = 63,
};

enum wildcards {
    WILDCARDS_NONE,
    WILDCARDS_NARROW,
    WILDCARDS_BROAD,
};

static const char *const machine_names[] = {
    HOST_MACHINE_NAME,
    "host.openshell.internal",
    "host.docker.internal",
    "host.containers.internal",
};

/* Each check gives what is wrong, or NULL. */

static const char *copy_lowered(struct cursor text, char name[static HOST_NAME_SIZE])
{
    if (text.len > 0 && text.data[text.len - 1] == '.')
        text.len--;
    if (text.len == 0)
        return "is empty";
    if (text.len >= HOST_NAME_SIZE)
        return "is longer than 253 bytes";
    for (uint8_t byte; cursor_u8(&text, &byte);) {
        if (byte >= 0x80)
            return "is not ASCII; write an international name in its punycode (xn--) form";
        if (byte <= ' ' || byte == 0x7f)
            return "holds a space or a control character";
        *name++ = (char)(byte >= 'A' && byte <= 'Z' ? byte - 'A' + 'a' : byte);
    }
    *name = '\0';
    return NULL;
}

/* The underscore is not legal in a host name, but container and service names have it. */
static const char *check_labels(const char *name)
{
    if (name[strspn(name, "abcdefghijklmnopqrstuvwxyz0123456789-_.*")])
        return "holds a character other than letters, digits, `-`, `_` and `.`";
    for (size_t len;; name += len + 1) {
        len = strcspn(name, ".");
        if (len == 0)
            return "has an empty label";
        if (len > LABEL_MAX)
            return "has a label longer than 63 bytes";
        if (!name[len])
            return NULL;
    }
}

/* As in the URL Standard, a name that ends in a number is an IPv4 address or nothing. */
static bool ends_in_number(const char *name)
{
    const char *dot = strrchr(name, '.'), *last = dot ? dot + 1 : name;
    const char *hex = text_after(last, "0x");
    return hex ? !hex[strspn(hex, "0123456789abcdef")] : !last[strspn(last, "0123456789")];
}

static const char *read_v4(struct host *host)
{
    struct in_addr v4;
    if (!inet_aton(host->name, &v4))
        return "ends in a number but is not an IPv4 address";
    struct in6_addr address = address_from_v4(v4);
    host_from_address(&address, host);
    return NULL;
}

static const char *read_v6(struct host *host)
{
    char *text = host->name;
    if (text[0] == '[' && text_ends_with(text, "]")) {
        text[strlen(text) - 1] = '\0';
        text++;
    }
    struct in6_addr address;
    if (inet_pton(AF_INET6, text, &address) != 1)
        return "has a `:` but is not an IPv6 address";
    host_from_address(&address, host);
    return NULL;
}

static const char *check_wildcards(const char *pattern, enum wildcards wildcards)
{
    if (wildcards == WILDCARDS_NARROW && !strchr(host_pattern_suffix(pattern), '.'))
        return "needs at least two labels after its last wildcard";
    if (strstr(text_after(pattern, "**.") ?: pattern, "**"))
        return "has a `**` that is not the whole first label";
    for (const char *star = strchrnul(pattern, '.'); (star = strchr(star, '*')); star++)
        if (star[-1] != '.' || star[1] != '.')
            return "has a `*` inside a label other than the first";
    return ends_in_number(pattern) ? "is an address with a wildcard; use allowed_ips" : NULL;
}

static void classify_name(struct host *host)
{
    if (strcmp(host->name, "cordon.internal") == 0 ||
        text_ends_with(host->name, HOST_SANDBOX_SUFFIX))
        host->kind = HOST_INTERNAL;
    for (size_t i = 0; i < ARRAY_LEN(machine_names); i++)
        if (strcmp(host->name, machine_names[i]) == 0)
            *host = (struct host){ HOST_MACHINE, HOST_MACHINE_NAME };
}

static const char *normalize(struct cursor text, enum wildcards wildcards, struct host *host)
{
    const char *why = copy_lowered(text, host->name);
    if (why)
        return why;
    if (strchr(host->name, ':'))
        return read_v6(host);
    why = check_labels(host->name);
    if (why)
        return why;
    if (strchr(host->name, '*')) {
        host->kind = HOST_PATTERN;
        return wildcards ? check_wildcards(host->name, wildcards) : "holds a wildcard";
    }
    if (ends_in_number(host->name))
        return read_v4(host);
    classify_name(host);
    return NULL;
}

static bool parse(struct cursor text, enum wildcards wildcards, struct host *ret,
                  const char **ret_why)
{
    struct host host = { HOST_NAME };
    const char *why = normalize(text, wildcards, &host);
    if (!why)
        *ret = host;
    else if (ret_why)
        *ret_why = why;
    return !why;
}

bool host_parse(struct cursor text, struct host *ret, const char **ret_why)
{
    return parse(text, WILDCARDS_NONE, ret, ret_why);
}

bool host_parse_pattern(struct cursor text, struct host *ret, const char **ret_why)
{
    return parse(text, WILDCARDS_NARROW, ret, ret_why);
}

bool host_parse_broad(struct cursor text, struct host *ret)
{
    if (text.len == 0 || text.len > 2 || memcmp(text.data, "**", text.len) != 0)
        return parse(text, WILDCARDS_BROAD, ret, NULL);
    *ret = (struct host){ HOST_PATTERN, "**" };
    return true;
}

char *host_with_port(const char *name, unsigned port)
{
    return xasprintf(strchr(name, ':') ? "[%s]:%u" : "%s:%u", name, port);
}

void host_from_address(const struct in6_addr *address, struct host *ret)
{
    *ret = (struct host){ .kind = HOST_ADDRESS, .address = *address };
    address_format(&ret->address, ret->name);
}

bool host_matches(const char *pattern, const char *name)
{
    return glob_matches(pattern, name, '.');
}

const char *host_pattern_suffix(const char *pattern)
{
    const char *star = strrchr(pattern, '*');
    if (!star)
        return pattern;
    const char *dot = strchr(star, '.');
    return dot ? dot + 1 : "";
}

const char *host_next_suffix(const char *name)
{
    const char *dot = strchr(name, '.');
    return dot ? dot + 1 : name[0] ? "" : NULL;
}
