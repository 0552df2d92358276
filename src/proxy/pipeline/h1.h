/* HTTP/1.1 on a transport: what its two ends have in common. */
#pragma once

#include "http/body.h"
#include "proxy/pipeline/leg.h"
#include "proxy/pipeline/transport.h"

enum h1_phase {
    H1_HEAD,
    H1_BODY,
    H1_DONE,
};

struct h1 {
    struct leg leg; /* first, so that a leg is its h1 */
    struct transport *transport;
    enum h1_phase reading, writing;
    struct http_body body;     /* that is being read */
    enum http_framing framing; /* of the one that is being written */
    size_t scanned;            /* input that is known to hold no whole head */
    bool keep_alive;
};

/* Takes a head off the input, if it has come. */
must_check enum http_parse h1_read_head(struct h1 *h1,
                                        enum http_parse (*parse)(struct cursor, struct http_head *,
                                                                 struct error *),
                                        struct http_head *ret, struct error *err);

/* Gives the exchange what there is of the body, unless it is blocked. False if the body is
 * malformed or was cut short. */
must_check bool h1_read_body(struct h1 *h1, struct error *err);

/* After a 101: whatever follows is one body each way. */
void h1_switch_protocols(struct h1 *h1);

void h1_data(struct leg *leg, struct cursor data);
void h1_end(struct leg *leg, const struct http_head *trailers);
bool h1_congested(const struct leg *leg);
void h1_resume(struct leg *leg);
