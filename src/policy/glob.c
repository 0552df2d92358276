#include "policy/glob.h"

#include <string.h>

/* The pattern is run as an automaton: live[i] says that the text so far can bring it to byte i. */

static void skip_wildcards(const char *pattern, size_t len, char separator, bool *live)
{
    for (size_t i = 0; i < len; i++) {
        if (!live[i])
            continue;
        if (pattern[i] == '*')
            live[i + 1] = true;
        else if (pattern[i] == separator && strncmp(pattern + i + 1, "**", 2) == 0 &&
                 pattern[i + 3] == separator)
            live[i + 3] = true;
    }
}

static void take_byte(const char *pattern, size_t len, char separator, char byte, bool *live)
{
    live[len] = false;
    for (size_t i = len; i-- > 0;) {
        if (pattern[i] == '*') {
            live[i] &= byte != separator || pattern[i + 1] == '*';
        } else {
            live[i + 1] |= live[i] && pattern[i] == byte;
            live[i] = false;
        }
    }
}

bool glob_matches(const char *pattern, const char *text, char separator)
{
    const char *star = strchr(pattern, '*');
    if (!star)
        return strcmp(pattern, text) == 0;
    size_t len = strlen(pattern);
    if (len > GLOB_MAX_BYTES || strncmp(pattern, text, (size_t)(star - pattern)) != 0)
        return false;

    bool live[GLOB_MAX_BYTES + 1];
    memset(live, 0, len + 1);
    live[0] = true;
    skip_wildcards(pattern, len, separator, live);
    for (; *text; text++) {
        take_byte(pattern, len, separator, *text, live);
        skip_wildcards(pattern, len, separator, live);
    }
    return live[len];
}

size_t glob_literal_len(const char *pattern)
{
    size_t count = 0;
    for (; *pattern; pattern++)
        count += *pattern != '*';
    return count;
}
