/* What else a server may take a resource's URI for. A deny has to hold for each. */
#pragma once

#include "base/buf.h"
#include "base/cursor.h"

enum {
    SPELLING_ESCAPED = 1 << 0,  /* as URL parsers write it; else with every escape decoded */
    SPELLING_HOSTLESS = 1 << 1, /* a `file` URI by its path alone */
    SPELLING_COUNT = 1 << 2,
};

/* Appends `uri` without a user, a final dot on its host or empty segments, in the spelling that
 * `how`, below SPELLING_COUNT, chooses. False if it has no `//`, or that spelling is its own. */
must_check bool spelling_write(struct cursor uri, unsigned how, struct buf *out);

/* The byte that a %XX at offset `at`, which is within `text`, stands for, or -1. */
int spelling_escape_at(struct cursor text, size_t at);
