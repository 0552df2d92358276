/* Members of sandboxes and receipts, as people read them. Each appends escaped text. */
#pragma once

#include "base/json.h"

void value_add_time(struct buf *out, const json_t *ms);
void value_add_seconds(struct buf *out, const json_t *ms);
void value_add_mebibytes(struct buf *out, const json_t *bytes);
void value_add_words(struct buf *out, const json_t *words);
void value_add_end(struct buf *out, const json_t *end);
void value_add_attached(struct buf *out, const json_t *providers);
void value_add_hold(struct buf *out, const json_t *hold);
void value_add_error(struct buf *out, const json_t *error);
void value_add_members(struct buf *out, const json_t *object); /* a line for each */
