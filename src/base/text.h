/* Text from people and workloads. */
#pragma once

#include "base/buf.h"

/* The length of the well-formed UTF-8 character at `text` (RFC 3629), or 0. */
size_t text_utf8_char(const char *text, size_t len, uint32_t *ret_point);
bool text_is_utf8(const char *text, size_t len);

/* Appends `text` as one line of valid UTF-8 that a terminal shows and does not obey: controls,
 * direction overrides and stray bytes become \xNN or \uNNNN. */
void text_escape(struct buf *out, const char *text, size_t len);
must_check char *text_escaped(const char *text);

/* A decimal number and nothing else. */
must_check bool text_to_number(const char *text, uint64_t max, uint64_t *ret);

/* What follows `prefix`, or NULL if `text` does not start with it. */
const char *text_after(const char *text, const char *prefix);
bool text_ends_with(const char *text, const char *suffix);

/* Lower-case hex. `out` holds 2 * len + 1 bytes. */
void text_hex(char *out, const void *bytes, size_t len);
