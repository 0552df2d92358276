/* Keeps a tunnel to the host that was allowed. One address often serves many names, so what the
 * client says about its destination, in TLS or in plain HTTP, must agree with what it dialled.
 *
 * This does no I/O, and its verdict does not depend on how the bytes were cut up. */
#pragma once

#include "http/chunked.h"
#include "proxy/hello.h"

enum screen_state {
    SCREEN_START,
    SCREEN_FIRST_LINE, /* of a protocol that may yet prove to be HTTP */
    SCREEN_HELLO,
    SCREEN_HEAD,
    SCREEN_CHUNKS,
    SCREEN_OPEN,
};

/* Set the first three members and zero the rest. */
struct screen {
    bool (*agrees)(const void *context, struct cursor host);
    const void *context;
    bool pass_h2c;

    enum screen_state state;
    struct buf held;  /* the hello, head or line that is being read */
    size_t released;  /* how much of it has gone on already */
    uint64_t unseen;  /* bytes of a body that need no look */
    bool had_request; /* a whole head has gone on */
    bool may_switch;  /* the last request asked for another protocol */
    struct hello hello;
    enum http_chunked chunked;
    struct {
        unsigned words;  /* that have ended */
        uint64_t recent; /* the last eight bytes, in lower case and with blanks as spaces */
    } line;
};

void screen_free(struct screen *screen);

/* Adds to `out` what may go to the server. An empty `in` is the client's end. False is final, with
 * host_mismatch, h2c_refused, tls_malformed, or an error of the HTTP parser or rewrite_screen. */
must_check bool screen_feed(struct screen *screen, struct cursor in, struct buf *out,
                            struct error *err);

/* How many of the next bytes need not be fed. The caller then must not feed them. */
must_check uint64_t screen_take_unseen(struct screen *screen);

/* After a refusal: whether the server has had some requests, all of them whole. */
bool screen_between_requests(const struct screen *screen);
