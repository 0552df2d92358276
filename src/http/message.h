/* What an intermediary does with a head, whichever version of HTTP it came in (RFC 9110, 7.6). */
#pragma once

#include "base/buf.h"
#include "http/head.h"

#define HTTP_TEXT(literal) ((struct cursor)CURSOR_OF(literal))

/* What a head said about the one connection that it came over. */
struct http_hop {
    bool close, keep_alive;
    unsigned idle_seconds; /* from Keep-Alive, or 0 */
};

/* Removes the fields that are for that connection alone, and those that Connection names. What
 * still matters further on stays: `TE: trailers`, and an Upgrade with its `Connection: Upgrade`. An
 * offer of h2c, which clients make unasked, goes. So does any offer in a response. */
struct http_hop http_take_hop_fields(struct http_head *head);

/* Makes `to` a head whose views are into `storage`, which it empties first. */
void http_head_copy(struct http_head *to, const struct http_head *from, struct buf *storage);

/* False if the head is full. */
must_check bool http_add_field(struct http_head *head, struct cursor name, struct cursor value);
void http_remove_field(struct http_head *head, const char *name);

/* Whether a response can have a body at all (RFC 9110, 6.4.1). */
bool http_response_has_content(unsigned status, bool to_head_request);

/* RFC 9110, 9.2.2 */
bool http_is_idempotent(struct cursor method);

/* Appends the start line and fields as HTTP/1.1, without the empty line. The framing is written
 * from `has_length` or else `chunked`, never from a field. */
void http_write_head(struct buf *out, const struct http_head *head, bool chunked);
void http_write_fields(struct buf *out, const struct http_head *head);

/* Writes decimal or hexadecimal digits that end at `end`, before which there is room for 20. */
struct cursor http_digits(char *end, uint64_t value, unsigned base);
