/* The search for secrets in what a server sends: in either letter case, in base64, and with any of
 * their characters escaped as URLs, JSON or HTML do it. */
#pragma once

#include "base/buf.h"
#include "base/cursor.h"

typedef uint8_t pair_set[(1 << 16) / 8];

struct pattern {
    struct buf text, replacement;
};

/* Zero-initialized is empty. */
struct patterns {
    struct pattern *items;
    size_t count;
    size_t window, longest; /* no match is shorter than the one, or longer than the other */
    bool spaced;            /* a secret holds a space or a double quote */
    bool starts[256];
    pair_set pairs;    /* the neighbours that occur in the first `window` of a match */
    pair_set openings; /* those that one can start with */
};

/* Wipes them. */
void patterns_free(struct patterns *patterns);
void patterns_add_secret(struct patterns *patterns, const char *secret, const char *placeholder);

struct match {
    size_t at, len;
    const struct pattern *pattern; /* NULL if what is there depends on bytes yet to come */
};

/* The first match, and there the longest, that begins at or before `last_start`. `more` says that
 * the text may go on. Something cut short is reported only where patterns_undecided would be. */
must_check bool patterns_find(const struct patterns *patterns, struct cursor text,
                              size_t last_start, bool more, struct match *ret);

/* Where the end of `text` might be the start of a secret; `text.len` if nowhere.
 *
 * Whether bytes are held back can be seen from inside. So this compares no more than the first
 * three characters of a secret: else a workload could guess one, a character at a time, from an
 * endpoint that echoes. */
size_t patterns_undecided(const struct patterns *patterns, struct cursor text);
