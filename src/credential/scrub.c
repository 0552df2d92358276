#include "credential/scrub.h"

#include "credential/encode.h"

void scrub_free(struct scrub *scrub)
{
    buf_free(&scrub->held);
    buf_free(&scrub->out);
}

static void add_replacement(struct scrub *scrub, const struct match *match)
{
    const struct buf *replacement = &match->pattern->replacement;
    size_t len = scrub->keep_length ? match->len : replacement->len;
    char *room = memset(buf_reserve(&scrub->out, len), 'x', len);
    memcpy(room, replacement->data, len < replacement->len ? len : replacement->len);
    buf_commit(&scrub->out, len);
}

/* Moves `text` to the output up to the end of its last match. Returns how much of the rest is
 * known to hold no secret. */
static size_t replace_matches(struct scrub *scrub, const struct patterns *patterns,
                              struct cursor *text, bool more)
{
    size_t decided = more ? patterns_undecided(patterns, *text) : text->len;
    for (struct match match; patterns_find(patterns, *text, decided, more, &match);) {
        if (!match.pattern)
            return match.at;
        buf_add(&scrub->out, text->data, match.at);
        add_replacement(scrub, &match);
        size_t used = match.at + match.len;
        *text = (struct cursor){ text->data + used, text->len - used };
        decided = used <= decided ? decided - used : patterns_undecided(patterns, *text);
    }
    return decided;
}

struct cursor scrub_piece(struct scrub *scrub, const struct patterns *patterns, struct cursor piece,
                          bool last)
{
    struct buf *held = &scrub->held;
    held->secret = true;
    bool joined = held->len > 0;
    if (joined) {
        buf_add(held, piece.data, piece.len);
        piece = view_of_buf(held);
    }
    scrub->out.len = 0;
    size_t clean = replace_matches(scrub, patterns, &piece, !last);

    if (joined)
        buf_consume(held, held->len - (piece.len - clean));
    else if (clean < piece.len)
        buf_add(held, piece.data + clean, piece.len - clean);
    if (scrub->out.len == 0)
        return (struct cursor){ piece.data, clean };
    buf_add(&scrub->out, piece.data, clean);
    return view_of_buf(&scrub->out);
}
