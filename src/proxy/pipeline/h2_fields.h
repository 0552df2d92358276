/* Between HTTP/2's header blocks (RFC 9113, 8) and the one form of a head. */
#pragma once

#include "proxy/pipeline/h2.h"

struct h2_fields {
    nghttp2_nv items[HTTP_MAX_FIELDS + 5];
    size_t count;
    char digits[2][20];
};

/* Adds a field to a list in which each name and value ends in NUL. Past HTTP_MAX_HEAD it only marks
 * the list as too long. */
void h2_list_add(struct buf *list, struct cursor name, struct cursor value);

/* The views are into `list`, to which this may add. A fault is put in *err. */
void h2_list_read(struct buf *list, struct h2_block *ret, struct error *err);

/* Views of `head`, which is a request if `scheme` is given, and trailers if it has no status. */
void h2_fields_from(struct h2_fields *ret, const struct http_head *head, const char *scheme);
