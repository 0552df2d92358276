#include "cli/guess.h"

#include <ctype.h>
#include <stdint.h>
#include <string.h>
#include <sys/param.h>

enum {
    LONGEST_GUESS = 63,
};

/* Edits from one word to the other, where swapping two neighbours is one edit and case is free. */
static size_t edit_distance(const char *a, size_t a_len, const char *b, size_t b_len)
{
    size_t cost[LONGEST_GUESS + 1][LONGEST_GUESS + 1];
    for (size_t i = 0; i <= a_len; i++) {
        for (size_t j = 0; j <= b_len; j++) {
            if (i == 0 || j == 0) {
                cost[i][j] = i + j;
                continue;
            }
            size_t best =
                cost[i - 1][j - 1] + (tolower((uint8_t)a[i - 1]) != tolower((uint8_t)b[j - 1]));
            best = MIN(best, MIN(cost[i - 1][j], cost[i][j - 1]) + 1);
            if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1])
                best = MIN(best, cost[i - 2][j - 2] + 1);
            cost[i][j] = best;
        }
    }
    return cost[a_len][b_len];
}

void guess_consider(struct guess *guess, const char *candidate)
{
    size_t typed_len = strlen(guess->typed), len = strlen(candidate);
    if (typed_len > LONGEST_GUESS || len > LONGEST_GUESS)
        return;
    size_t distance = edit_distance(guess->typed, typed_len, candidate, len);
    bool close = distance <= (typed_len > 4 ? 2 : 1) ||
                 (typed_len >= 3 && strncmp(guess->typed, candidate, typed_len) == 0);
    if (close && (!guess->best || distance < guess->distance))
        *guess = (struct guess){ guess->typed, candidate, distance };
}
