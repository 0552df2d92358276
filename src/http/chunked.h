/* The framing of a chunked body (RFC 9112, 7.1), a line at a time. The caller moves the data. */
#pragma once

#include "http/head.h"

enum {
    HTTP_MAX_CHUNK_LINE = 8 << 10,
};

/* Which line comes next. A body starts at zero. */
enum http_chunked {
    HTTP_CHUNK_SIZE,
    HTTP_CHUNK_END,
    HTTP_CHUNK_TRAILER,
    HTTP_CHUNK_DONE,
};

/* Takes one line, with its CRLF. *ret_data is how many bytes of data precede the next one. */
must_check bool http_chunked_line(enum http_chunked *state, struct cursor line, uint64_t *ret_data,
                                  struct error *err);
