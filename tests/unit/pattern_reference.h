/* What a glob without braces, classes or escapes means, said as plainly as possible and in
 * exponential time. */
#pragma once

#include <stdbool.h>
#include <string.h>

static bool reference_matches(const char *start, const char *glob, const char *text, bool path)
{
    size_t stars = strspn(glob, "*");
    if (stars == 0) {
        bool one = *glob == '?' ? *text && !(path && *text == '/') : *glob == *text;
        return one && (!*text || reference_matches(start, glob + 1, text + 1, path));
    }
    if (path && stars > 1 && glob > start && glob[-1] == '/' && glob[stars] == '/' &&
        reference_matches(start, glob + stars + 1, text, path))
        return true;
    for (;; text++) {
        if (reference_matches(start, glob + stars, text, path))
            return true;
        if (!*text || (path && stars == 1 && *text == '/'))
            return false;
    }
}
