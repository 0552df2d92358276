#include "proxy/ingress/forward.h"

#include <ctype.h>

#include "http/message.h"
#include "proxy/ingress/sniff.h"

/* Many servers believe these of a client on loopback, which we are. */
static const char *const prefixes[] = { "cordon-caller", "forwarded", "x-forwarded-", "x-real-ip" };

/* CGI and its descendants turn whatever is no letter or digit into `_` (RFC 3875, 4.1.18). */
static bool starts_like(struct cursor name, const char *prefix)
{
    size_t at = 0;
    while (at < name.len && prefix[at] &&
           (prefix[at] == '-' ? !isalnum((uint8_t)name.data[at])
                              : (name.data[at] | 0x20) == prefix[at]))
        at++;
    return !prefix[at];
}

static bool is_believed(struct cursor name)
{
    for (size_t i = 0; i < ARRAY_LEN(prefixes); i++)
        if (starts_like(name, prefixes[i]))
            return true;
    return false;
}

void forward_strip(struct http_head *head)
{
    size_t kept = 0;
    for (size_t i = 0; i < head->field_count; i++)
        if (!is_believed(head->fields[i].name))
            head->fields[kept++] = head->fields[i];
    head->field_count = kept;
}

bool forward_request(struct http_head *head, struct cursor caller, struct cursor authority)
{
    struct cursor *host;
    forward_strip(head);
    if ((host = (struct cursor *)http_find_field(head, "host")))
        *host = authority;
    return http_add_field(head, HTTP_TEXT(CALLER_FIELD), caller);
}

void forward_response(struct http_head *head, struct cursor authority, struct cursor origin,
                      struct buf *storage)
{
    struct cursor *location =
        head->status > 200 ? (struct cursor *)http_find_field(head, "location") : NULL;
    struct cursor rest = location ? *location : (struct cursor){ 0 }, named;
    if (!location || !cursor_take(&rest, "http://") ||
        !cursor_slice(&rest, authority.len, &named) || !cursor_equal(named, authority) ||
        (rest.len > 0 && !strchr("/?#", rest.data[0])))
        return;
    storage->len = 0;
    buf_add(storage, origin.data, origin.len);
    buf_add(storage, rest.data, rest.len);
    *location = buf_view(storage);
}
