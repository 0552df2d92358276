#include "identity/id.h"

#include <ctype.h>

#include "base/alloc.h"
#include "credential/encode.h"

static bool refuse(const char **ret_why, const char *why)
{
    *ret_why = why;
    return false;
}

static bool is_plain(struct cursor text, bool capitals)
{
    for (size_t i = 0; i < text.len; i++) {
        uint8_t byte = (uint8_t)text.data[i];
        if (!(isalnum(byte) || is_one_of(text.data[i], "._-")) || (!capitals && isupper(byte)))
            return false;
    }
    return true;
}

bool id_check_domain(struct cursor name, const char **ret_why)
{
    if (name.len == 0)
        return refuse(ret_why, "has no trust domain");
    if (name.len > ID_MAX_DOMAIN)
        return refuse(ret_why, "has a trust domain of more than 255 bytes");
    return is_plain(name, false) ||
           refuse(ret_why, "has more than lower-case letters, digits, `.`, `-` and `_` in its "
                           "trust domain");
}

/* Up to the next slash, which stays. */
static struct cursor take_part(struct cursor *in)
{
    struct cursor part = { 0 };
    const char *slash = in->len > 0 ? memchr(in->data, '/', in->len) : NULL;
    (void)!cursor_slice(in, slash ? (size_t)(slash - in->data) : in->len, &part);
    return part;
}

bool id_parse(struct cursor text, struct spiffe_id *ret, const char **ret_why)
{
    if (text.len > ID_MAX_BYTES)
        return refuse(ret_why, "is longer than 2048 bytes");
    if (!cursor_take(&text, ID_SCHEME))
        return refuse(ret_why, "does not begin with " ID_SCHEME);
    struct cursor domain = take_part(&text), path = text;
    if (!id_check_domain(domain, ret_why))
        return false;
    while (cursor_take(&text, "/")) {
        struct cursor segment = take_part(&text);
        if (segment.len == 0 || cursor_is(segment, ".") || cursor_is(segment, ".."))
            return refuse(ret_why, "has a path segment that is empty, `.` or `..`");
        if (!is_plain(segment, true))
            return refuse(ret_why, "has more than letters, digits, `.`, `-` and `_` in its path");
    }
    *ret = (struct spiffe_id){ domain, path };
    return true;
}

bool id_parse_workload(struct cursor text, struct spiffe_id *ret, const char **ret_why)
{
    return id_parse(text, ret, ret_why) &&
           (ret->path.len > 0 || refuse(ret_why, "names a trust domain, and no workload in it"));
}

char *id_domain(const char *id)
{
    id += strlen(ID_SCHEME);
    return xstrndup(id, strcspn(id, "/"));
}
