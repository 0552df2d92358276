/* Wildcards, matched in time proportional to pattern times text. */
#pragma once

#include "base/scope.h"

enum {
    GLOB_MAX_BYTES = 4095, /* a longer pattern matches nothing */
};

/* `*` is any run of bytes without `separator`, `**` is any run at all, and the rest is literal.
 * A `**` between two separators also stands for no part: a.**.b matches a.b. */
bool glob_matches(const char *pattern, const char *text, char separator);

/* Its bytes other than `*`. The more there are, the more specific it is. */
size_t glob_literal_len(const char *pattern);
