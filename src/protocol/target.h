/* The canonical form of a request's target: the one that is judged and forwarded, so that no
 * server can resolve it to another resource than the rules saw. */
#pragma once

#include "base/buf.h"
#include "base/cursor.h"
#include "base/error.h"

/* Views into the raw target or, where that had to change, into `storage`. It can be moved. */
struct target {
    struct cursor text;  /* what to forward: the path, then `?` and the query if there was one */
    struct cursor path;  /* what to match: the path of `text` with one spelling per character */
    struct cursor query; /* without its `?`, not decoded */
    struct buf storage;
};

/* Takes a path, an absolute URL, whose authority is dropped unread, or `*`. Allocates only if the
 * path has an escape or must change, and leaves nothing to free when it fails,
 * with target_invalid. */
must_check bool target_canonicalize(struct cursor raw, bool allow_encoded_slash, struct target *ret,
                                    struct error *err);
void target_free(struct target *target);

/* Takes the next `name=value` off `query`, both still encoded. Without `=` the value is empty. */
must_check bool target_query_next(struct cursor *query, struct cursor *ret_name,
                                  struct cursor *ret_value);

/* A name or value as a form decodes it, `+` being a space: a view of `text` or of `room`, which
 * holds as many bytes. The result may be any bytes. */
struct cursor target_query_decode(struct cursor text, char *room);

/* The byte that a %XX at offset `at` of `text` stands for, or -1. */
int target_escape_at(struct cursor text, size_t at);
