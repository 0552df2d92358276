/* The other sandboxes that this one may call: the caller's end of peer_wire.h. */
#pragma once

#include <sys/queue.h>

#include "proxy/destination.h"

/* Set `loop` and zero the rest. */
struct peers {
    struct event_base *loop;
    LIST_HEAD(, peer) all; /* the newest first */
};

/* Takes over `fd`. An earlier wire to that sandbox lasts as long as its connections do. */
void peers_add(struct peers *peers, const char *sandbox, int fd);
void peers_close(struct peers *peers); /* after its calls */

struct peer_call;

/* `answered` is called from the loop, with 0 or what connect() should fail with, and why. A second
 * call, with ECONNRESET, says that the other side has finished with the connection. */
must_check struct peer_call *
peer_call_new(struct peers *peers, const struct destination *to,
              void (*answered)(void *owner, int error, const struct error *why), void *owner);

/* Both take over `fd`, after an answer of 0. peer_call_release also frees the call, without ending
 * the connection. */
void peer_call_carry(struct peer_call *call, int fd);
void peer_call_release(struct peer_call *call, int fd);

/* Has the other side end the connection. */
void peer_call_free(struct peer_call *call);
