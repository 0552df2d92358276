/* The globs of request rules: `*`, `**`, `?`, `[a-z]`, `[!a-z]`, `{a,b}`, and `\` before a byte
 * that is to be itself. Matching takes time proportional to pattern times text, and no memory. */
#pragma once

#include "base/buf.h"
#include "base/cursor.h"

enum {
    PATTERN_MAX_BYTES = 1024,
    PATTERN_MAX_CHOICES = 64, /* that one glob's braces stand for */
};

enum pattern_flags {
    PATTERN_PATH = 1 << 0,  /* only `**` takes a `/`; between two, it also stands for no segment */
    PATTERN_LOOSE = 1 << 1, /* any letter case, and with or without a final `/` */

    /* With both of those: */
    PATTERN_FORMAT = 1 << 2, /* also with a suffix such as `.json` */
    PATTERN_BELOW = 1 << 3,  /* and, with that too, whatever is beneath any path but `/` */
};

/* Any of several globs. Zero-initialized has none. */
struct pattern {
    struct pattern_choice *choices;
    size_t count;
};

/* Gives what is wrong with the glob, as a static phrase to follow "it", or NULL. */
must_check const char *pattern_add(struct pattern *pattern, const char *glob);

/* Appends the glob as canonical paths are spelt (protocol/target.h). Gives the same. */
must_check const char *pattern_spell_path(const char *glob, struct buf *out);

/* About how long that makes it. */
size_t pattern_spelt_len(const char *glob);

/* How many globs its braces stand for, up to the most that is allowed; 1 if it is no glob. */
size_t pattern_count_choices(const char *glob);

void pattern_free(struct pattern *pattern);

bool pattern_matches(const struct pattern *pattern, struct cursor text, unsigned flags);

/* What every match starts with, letter case apart. */
struct cursor pattern_prefix(const struct pattern *pattern);

bool pattern_has_wildcard(const char *glob);
