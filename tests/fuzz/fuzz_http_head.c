/* A head that is accepted ends where it says, and is incomplete one byte earlier. */
#include "http/target.h"

static bool check(struct cursor in, struct http_head *head, __typeof__(http_parse_request) *parse)
{
    struct error err;
    if (parse(in, head, &err) != HTTP_COMPLETE)
        return false;
    size_t len = head->len;
    if (len > in.len || (head->chunked && head->has_length) ||
        parse((struct cursor){ in.data, len - 1 }, head, &err) != HTTP_PARTIAL ||
        parse((struct cursor){ in.data, len }, head, &err) != HTTP_COMPLETE)
        abort();
    return true;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct cursor in = { (const char *)data, size };
    struct http_head head;
    struct http_hosts hosts;
    struct error err;
    check(in, &head, http_parse_response);
    if (check(in, &head, http_parse_request) && http_request_hosts(&head, &hosts, &err) &&
        hosts.target.len > head.target.len)
        abort();
    return 0;
}
