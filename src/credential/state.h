/* What an exchange remembers between its request and its reply, for this folder alone. */
#pragma once

#include "credential/decompress.h"
#include "credential/rewrite.h"
#include "credential/scrub.h"
#include "credential/secrets.h"

struct rewrite_state {
    struct keyring_access access; /* replies are searched if any provider is bound */
    bool swaps_messages, redacts;
    bool signs, signs_for_s3;
    bool lent, accepts_gzip;
    struct strv request_texts, reply_texts; /* what the heads' views are into */
    struct buf redacted, swapped;           /* the body, or the last message */

    struct decompressor *decompressor;
    bool verbatim;        /* a compressed body is searched, but passed on as it came */
    struct buf packed;    /* of that, what has yet to be cleared */
    struct scrub body;    /* or the message that is arriving */
    struct scrub scratch; /* for what arrives whole: a field or a control frame; and `packed` */
};
