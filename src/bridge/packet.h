/* The packets of a driver's stream. docs/driver-contract.md is the specification. No I/O.
 *
 *     u32 length of the rest | u16 type | u16 number of channels | u32 channel... | body */
#pragma once

#include "base/buf.h"
#include "base/cursor.h"

#define PACKET_GREETING "cordon stream 1"

enum {
    PACKET_MAX_CHANNELS = 4,
    PACKET_MAX_FROM_OUTPOST = 9 << 20, /* the longest command line, and what is said about it */
};

enum packet_type {
    PACKET_HELLO = 1,  /* PACKET_GREETING; the first, both ways */
    PACKET_ORDER,      /* JSON; unless files are shared, the channels of bridge/porter.h */
    PACKET_ATTACHED,   /* JSON {digest, protections} */
    PACKET_LEAVE,      /* the sandbox is to end */
    PACKET_GONE,       /* and it has */
    PACKET_DNS,        /* a datagram to the resolver, or from it */
    PACKET_DNS_STREAM, /* the channel of a connection to the resolver */

    /* Each of these names one open channel. */
    PACKET_DATA = 16,
    PACKET_CREDIT, /* u32 bytes that were passed on */
    PACKET_END,    /* of the sender's bytes */
    PACKET_RESET,  /* of the whole channel */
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
