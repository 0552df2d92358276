#include "compiler/url.h"

#include <string.h>

#include "base/alloc.h"
#include "base/text.h"

#define PATH_CHARS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-._~%/:@+=,"

static bool refuse(const char **ret_why, const char *why)
{
    *ret_why = why;
    return false;
}

static uint16_t default_port(const struct url *url)
{
    return url->secure ? 443 : 80;
}

static bool is_loopback(const struct host *host)
{
    const struct in6_addr *address = &host->address;
    if (host->kind != HOST_ADDRESS)
        return strcmp(host->name, "localhost") == 0;
    return IN6_IS_ADDR_LOOPBACK(address) ||
           (IN6_IS_ADDR_V4MAPPED(address) && address->s6_addr32[3] == htonl(INADDR_LOOPBACK));
}

/* An IPv6 address has a port only after its brackets. */
static bool read_authority(const char *text, struct url *url, const char **ret_why)
{
    const char *colon = strrchr(text, ':');
    if (colon && colon != strchr(text, ':') && colon[-1] != ']')
        colon = NULL;
    uint64_t port = default_port(url);
    if (colon && (!text_to_number(colon + 1, UINT16_MAX, &port) || port == 0))
        return refuse(ret_why, "has a port that is not a number from 1 to 65535");
    url->port = (uint16_t)port;
    struct cursor name = { text, colon ? (size_t)(colon - text) : strlen(text) };
    if (!host_parse_pattern(name, &url->host, ret_why))
        return false;
    if (is_loopback(&url->host))
        url->host = (struct host){ HOST_MACHINE, HOST_MACHINE_NAME };
    return true;
}

bool url_parse_host(const char *text, struct url *ret, const char **ret_why)
{
    *ret = (struct url){ .secure = true };
    return strpbrk(text, "/@") ? refuse(ret_why, "holds a `/` or an `@`")
                               : read_authority(text, ret, ret_why);
}

/* RFC 3986, section 3 */
bool url_parse(const char *text, struct url *ret, const char **ret_why)
{
    *ret = (struct url){ .secure = strncasecmp(text, "https://", strlen("https://")) == 0 };
    if (!ret->secure && strncasecmp(text, "http://", strlen("http://")) != 0)
        return refuse(ret_why, "starts with neither https:// nor http://");
    const char *start = strchr(text, '/') + 2, *path = start + strcspn(start, "/?#");
    const char *at = memrchr(start, '@', (size_t)(path - start));
    ret->had_credentials = at != NULL;
    start = at ? at + 1 : start;
    scoped_free char *authority = xstrndup(start, (size_t)(path - start));
    if (!read_authority(authority, ret, ret_why))
        return false;
    if (ret->host.kind == HOST_PATTERN)
        return refuse(ret_why, "has a wildcard in its host");

    size_t len = strspn(path, PATH_CHARS);
    if (path[len] == '?' || path[len] == '#')
        return refuse(ret_why, "has a query or a fragment");
    if (path[len])
        return refuse(ret_why, "has a character in its path that must be percent-encoded");
    if (len > URL_MAX_PATH)
        return refuse(ret_why, "has a path of more than 1024 bytes");
    while (len > 0 && path[len - 1] == '/')
        len--;
    memcpy(ret->path, path, len);
    return true;
}

char *url_authority(const struct url *url)
{
    struct buf text = { 0 };
    buf_printf(&text, strchr(url->host.name, ':') ? "[%s]" : "%s", url->host.name);
    if (url->port != default_port(url))
        buf_printf(&text, ":%u", url->port);
    return buf_take(&text);
}

char *url_format(const struct url *url)
{
    scoped_free char *authority = url_authority(url);
    return xasprintf("%s://%s%s", url->secure ? "https" : "http", authority, url->path);
}

void url_endpoint_add(struct tree *endpoint, const struct tree *options)
{
    for (size_t i = 0; options && i < options->len; i += 2) {
        const char *key = options->items[i]->text;
        if (tree_find(endpoint, key) || strcmp(key, "ports") == 0)
            continue;
        endpoint->items = xreallocarray(endpoint->items, endpoint->len + 2, sizeof(struct tree *));
        for (size_t j = i; j < i + 2; j++) {
            options->items[j]->references++;
            endpoint->items[endpoint->len++] = options->items[j];
        }
    }
}

struct tree *url_endpoint(const struct url *url, const struct tree *options, struct error *err)
{
    scoped_free char *text = xasprintf("{host: \"%s\", port: %u}", url->host.name, url->port);
    struct tree *endpoint = tree_parse(NULL, cursor_of(text), err);
    if (endpoint)
        url_endpoint_add(endpoint, options);
    return endpoint;
}
