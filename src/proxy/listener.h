/* Accepts connections, and pauses rather than spins when descriptors run out. */
#pragma once

#include "base/error.h"
#include "base/loop.h"

struct listener;

/* Takes over `fd`, which listens and does not block. `accepted` takes over each connection. */
must_check struct listener *listener_new(struct event_base *loop, int fd,
                                         void (*accepted)(void *owner, int fd), void *owner);
void listener_free(struct listener *listener);

/* Such an `fd`, on 127.0.0.1, for --publish. Fails with port_in_use or publish_failed. */
must_check int listener_publish(uint16_t port, struct error *err);
