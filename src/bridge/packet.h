/* The packets of a driver's stream. Other people's outposts may speak it too. No I/O.
 *
 *     u32 length of the rest | u16 type | u16 number of channels | u32 channel... | body
 *
 * Numbers are big-endian. A string ends with a NUL, and a list is a u32 count and so many strings.
 * An error is three strings: a code of a-z and _, a message and a hint. bridge/channel.h has the
 * rules of channels, bridge/order.h the order, and sandbox/messages.h the bodies from PACKET_INIT
 * on. bridge/hearsay.c bounds their fields.
 *
 * An outpost must always keep reading, and must end the sandbox when the stream closes. Before
 * PACKET_ATTACHED it may send only INIT_FAILED and what concerns the project's channels. */
#pragma once

#include "base/buf.h"
#include "base/cursor.h"

#define PACKET_GREETING "cordon stream 1"

enum {
    PACKET_MAX_CHANNELS = 4,
    PACKET_MAX_FROM_OUTPOST = 9 << 20, /* the longest command line, and what is said about it */
};

enum packet_type {
    PACKET_HELLO = 1,  /* PACKET_GREETING, with no NUL; the bridge's first, and the answer */
    PACKET_ORDER,      /* JSON; unless files are shared, the channels of bridge/porter.h */
    PACKET_ATTACHED,   /* JSON {digest, protections}; the digest must be the order's */
    PACKET_LEAVE,      /* the sandbox is to end */
    PACKET_GONE,       /* and it has, with nothing left; the bridge then hangs up */
    PACKET_DNS,        /* a datagram to the resolver, or from it; its ID tells askers apart */
    PACKET_DNS_STREAM, /* the channel of a connection to the resolver */

    /* Each of these names one open channel. */
    PACKET_DATA = 16,
    PACKET_CREDIT, /* u32 bytes that were passed on */
    PACKET_END,    /* of the sender's bytes; the channel closes once each direction has ended */
    PACKET_RESET,  /* of the whole channel; what was sent before is still delivered */
    PACKET_LAST,   /* bytes beyond the window, of a process whose exit follows */

    PACKET_INIT = 256, /* plus an enum init_frame; its descriptors are new channels */
};

struct packet {
    uint16_t type, count;
    uint32_t channels[PACKET_MAX_CHANNELS];
    struct cursor body;
};

enum packet_parse {
    PACKET_INCOMPLETE,
    PACKET_COMPLETE,
    PACKET_INVALID,
};

/* Consumes it only if it is complete. `limit` is on its length. */
must_check enum packet_parse packet_parse(struct cursor *in, size_t limit, struct packet *ret);
void packet_write(struct buf *out, const struct packet *packet);
