/* Where a request says that it is going (RFC 9112, 3.2). */
#pragma once

#include "http/head.h"

/* Each without its port, and not normalized. `data` is NULL where the request names none. */
struct http_hosts {
    struct cursor field;  /* from Host */
    struct cursor target; /* from an absolute target, or that of CONNECT */
};

must_check bool http_request_hosts(const struct http_head *head, struct http_hosts *ret,
                                   struct error *err);
