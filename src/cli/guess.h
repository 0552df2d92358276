/* Finding what was meant by a mistyped word. */
#pragma once

#include "base/scope.h"

/* Start it as { typed }. */
struct guess {
    const char *typed;
    const char *best; /* NULL while nothing has come close */
    size_t distance;
};

void guess_consider(struct guess *guess, const char *candidate);
