/* A reply fits a plain datagram, and is never itself answered. */
#include "proxy/dns_message.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    scoped(names_free) struct names names = { 0 };
    scoped_buf struct buf reply = { 0 }, echo = { 0 };
    if (dns_answer(&names, (struct cursor){ (const char *)data, size }, &reply) &&
        (reply.len > 512 || dns_answer(&names, (struct cursor){ reply.data, reply.len }, &echo)))
        abort();
    return 0;
}
