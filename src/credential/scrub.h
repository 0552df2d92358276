/* Puts placeholders in place of the secrets in a stream. However the stream is cut into pieces, the
 * same bytes come out. */
#pragma once

#include "credential/patterns.h"

/* Zero-initialized is ready, and so is one that has had its last piece. */
struct scrub {
    bool keep_length; /* pad or cut each placeholder to the length of what it replaces */
    struct buf held, out;
};

void scrub_free(struct scrub *scrub);

/* What can be passed on now: a view of `piece` where nothing had to change, and else of the scrub's
 * own bytes, until the next call. The patterns may differ from one piece to the next. */
struct cursor scrub_piece(struct scrub *scrub, const struct patterns *patterns, struct cursor piece,
                          bool last);
