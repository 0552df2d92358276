/* How Cordon's own words look where they go: how wide they may be, and whether they have colour.
 * All text here has been through text_escape, so it is valid UTF-8 on one line. */
#pragma once

#include "base/buf.h"
#include "base/cursor.h"

#define LOOK_UNBOUNDED SIZE_MAX

struct look {
    size_t columns; /* LOOK_UNBOUNDED unless it is a terminal */
    bool escapes;   /* it is a terminal that obeys control sequences */
    bool colour;
};

enum tone {
    TONE_PLAIN,
    TONE_STRONG,
    TONE_FAINT,
    TONE_GOOD,
    TONE_WARY,
    TONE_BAD,
};

struct look look_of(int fd);

void look_paint(const struct look *look, struct buf *out, enum tone tone, struct cursor text);

/* The columns that a terminal gives it. */
size_t look_width(struct cursor text);

/* Takes as much of *text as fits, and at least one character. */
struct cursor look_take(struct cursor *text, size_t columns);

/* The same, but it stops between words where it can, and drops the spaces there. */
struct cursor look_take_words(struct cursor *text, size_t columns);

/* Appends `text` and a newline to a line that is `indent` columns long, and indents each further
 * line as far. A word that is too long, or a command in backquotes, is left in one piece for the
 * terminal to fold, so that it can be copied. */
void look_wrap(const struct look *look, struct buf *out, size_t indent, struct cursor text);
