/* The content codings that a reply may have if it is to be searched: gzip and deflate (RFC 9110,
 * 8.4.1). Their window is 32 KiB, where br and zstd let a server claim megabytes for
 * each stream. */
#pragma once

#include "base/cursor.h"
#include "base/error.h"

enum {
    DECOMPRESS_PIECE = 32 << 10,
};

struct decompressor;

/* NULL for a coding that is not one of those. */
must_check struct decompressor *decompressor_new(struct cursor coding);
void decompressor_free(struct decompressor *decompressor);

/* Takes bytes off `in` and gives up to DECOMPRESS_PIECE, good until the next call. It gives none
 * only when `in` is used up. Fails with reply_unreadable. */
must_check bool decompressor_read(struct decompressor *decompressor, struct cursor *in,
                                  struct cursor *ret, struct error *err);

/* Fails if the data was cut short. */
must_check bool decompressor_end(const struct decompressor *decompressor, struct error *err);

/* Sets reply_unreadable, and is false. */
bool reply_unreadable(struct error *err, const char *why);
