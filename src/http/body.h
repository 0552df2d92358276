/* The body of an HTTP/1.1 message (RFC 9112, 6 and 7), freed of its framing as it arrives. */
#pragma once

#include "http/chunked.h"

enum {
    HTTP_MAX_TRAILERS = 16 << 10,
};

enum http_framing {
    HTTP_SIZED,
    HTTP_CHUNKED,
    HTTP_UNTIL_CLOSE, /* the caller sees the end */
};

/* Zero-initialized is an empty body. */
struct http_body {
    enum http_framing framing;
    uint64_t left; /* of the body, or of its current chunk */
    enum http_chunked chunked;
};

enum http_body_read {
    HTTP_BODY_DATA,
    HTTP_BODY_END,
    HTTP_BODY_PARTIAL, /* call again with what is left of `in`, and more */
    HTTP_BODY_INVALID, /* and *err says why */
};

/* Takes the next piece off `in`. At the end it sets the fields of *ret_trailers, and no more of it.
 * Both results are views of `in`. */
must_check enum http_body_read http_body_read(struct http_body *body, struct cursor *in,
                                              struct cursor *ret_data,
                                              struct http_head *ret_trailers, struct error *err);
