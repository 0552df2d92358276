/* As much of a command's output as a model should be given: its start and its end. */
#pragma once

#include "base/json.h"

enum {
    EXCERPT_HEAD = 8 << 10,
    EXCERPT_TAIL = 24 << 10,
};

struct excerpt {
    struct buf head, tail;
    uint64_t omitted; /* bytes between them */
};

void excerpt_add(struct excerpt *excerpt, struct cursor bytes);
void excerpt_free(struct excerpt *excerpt);

/* With a line that marks the gap, and U+FFFD for each byte that is not UTF-8. */
must_check json_t *excerpt_text(const struct excerpt *excerpt);

/* How many bytes at the start of `text` are whole UTF-8 characters. */
size_t excerpt_sound_len(struct cursor text);
