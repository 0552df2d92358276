#include "proxy/approval/targets.h"

#include <strings.h>

#include "base/alloc.h"
#include "base/path.h"
#include "base/text.h"
#include "proxy/names.h"

static bool stays_inside(const struct destination *target)
{
    const struct host *host = &target->host;
    if (host->kind != HOST_ADDRESS)
        return strcmp(host->name, "localhost") == 0 || text_ends_with(host->name, ".localhost") ||
               strcmp(host->name, "cordon") == 0 ||
               (strcmp(host->name, PORTAL_NAME) == 0 && target->port == 80);
    const struct in6_addr *address = &host->address;
    uint32_t four = ntohl(address->s6_addr32[3]);
    if (!IN6_IS_ADDR_V4MAPPED(address))
        return IN6_IS_ADDR_LOOPBACK(address) || IN6_IS_ADDR_UNSPECIFIED(address);
    return four >> 24 == IN_LOOPBACKNET || four == INADDR_ANY || names_cover(address);
}

/* RFC 3986, 3.2. The agents parse URLs as browsers do, for which a backslash ends the authority. */
bool target_of_url(const char *url, struct destination *ret)
{
    bool secure = strncasecmp(url, "https://", strlen("https://")) == 0;
    if (!secure && strncasecmp(url, "http://", strlen("http://")) != 0)
        return false;
    const char *start = strchr(url, '/') + 2;
    scoped_free char *authority = xstrndup(start, strcspn(start, "/\\?#"));
    char *at = strrchr(authority, '@'), *name = at ? at + 1 : authority;
    char *digits = strchr(strchr(name, ']') ?: name, ':');
    uint64_t port = secure ? 443 : 80;
    if (digits)
        *digits++ = '\0';
    if (digits && digits[0] && (!text_to_number(digits, UINT16_MAX, &port) || port == 0))
        return false;
    ret->port = (uint16_t)port;
    return host_parse(cursor_of(name), &ret->host, NULL) && !stays_inside(ret);
}

struct network_verdict target_denied_in_words(const struct policy *policy, const json_t *argv,
                                              struct destination *ret)
{
    const char *program = path_name(json_string_value(json_array_get(argv, 0)) ?: "");
    bool fetches = strcmp(program, "curl") == 0 || strcmp(program, "wget") == 0;
    for (size_t i = 1; fetches && i < json_array_size(argv); i++) {
        if (!target_of_url(json_string_value(json_array_get(argv, i)) ?: "", ret))
            continue;
        struct network_query query = { &ret->host, ret->port, &(struct strv){ 0 } };
        struct network_verdict verdict = network_decide(policy->network, &query);
        if (verdict.reason == NETWORK_DENY_RULE)
            return verdict;
    }
    return (struct network_verdict){ 0 };
}

static bool is_granted_within(const struct file_policy *files, const char *dir, const char *path)
{
    strv_foreach (grant, &files->read_write)
        if (path_within(path, grant) && path_within(grant, dir) && strcmp(grant, dir) != 0)
            return true;
    return false;
}

const char *target_write_rule(const struct file_policy *files, const char *path)
{
    strv_foreach (hidden, &files->deny)
        if (path_within(path, hidden))
            return "deny";
    strv_foreach (guarded, &files->protect)
        if (path_within(path, guarded) && !is_granted_within(files, guarded, path))
            return "protect";
    return file_policy_access(files, path) == FILE_READABLE ? "read_only" : NULL;
}
