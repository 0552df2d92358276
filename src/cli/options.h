/* The one table of options, of which each command takes a set. */
#pragma once

#include "cli/args.h"
#include "cli/names.h"

enum option_kind {
    SWITCH,
    ONCE,
    REPEATED,
};

struct option {
    const char *name;
    char letter;
    unsigned set; /* enum option_set; 0 for every command */
    enum option_kind kind;
    unsigned offset; /* in struct args */
    const char *value, *help;
    enum names names; /* what completes its value */
};

/* The first of those in `sets` that follows `after`, which is NULL to begin with. */
const struct option *options_next(unsigned sets, const struct option *after);

// NOLINTBEGIN(bugprone-macro-parentheses): `each` is a name to declare
#define options_foreach(each, sets)                                                                \
    for (const struct option *each = NULL; (each = options_next(sets, each));)
// NOLINTEND(bugprone-macro-parentheses)

/* The option that `word` is: --NAME, --NAME=VALUE or -L. */
const struct option *options_find(unsigned sets, const char *word);
