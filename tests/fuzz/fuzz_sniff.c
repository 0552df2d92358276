/* The watch on what is relayed to a service: against a plain search, however the bytes are cut. */
#include "proxy/ingress/sniff.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct cursor in = { (const char *)data, size }, rest = in;
    struct sniff_watch whole = { 0 }, cut = { 0 };
    bool passes = sniff_watch(&whole, in), pieces_pass = true;
    for (struct cursor piece; pieces_pass && cursor_slice(&rest, 1 + rest.len / 7, &piece);)
        pieces_pass = sniff_watch(&cut, piece);
    bool names_caller = size > 0 && memmem(data, size, "\n" CALLER_FIELD, sizeof CALLER_FIELD);
    if (passes != pieces_pass || (passes && names_caller && !whole.binary) ||
        (sniff_is_http(in) && sniff_is_http2_server(in)))
        abort();
    return 0;
}
