/* Connections to ports of the sandbox's loopback, which init makes on request. */
#pragma once

#include <stdint.h>
#include <sys/queue.h>

#include "base/scope.h"

/* Set `ask` and `owner`, and zero the rest. */
struct inward {
    void (*ask)(void *owner, uint32_t id, uint16_t port); /* answered by inward_answer */
    void *owner;
    uint32_t last_id;
    LIST_HEAD(, inward_dial) dials;
};

/* `done` is called once, from the loop, and frees the dial. It takes over the connection, or gets
 * -1 if nothing listens there. */
must_check struct inward_dial *inward_dial(struct inward *inward, uint16_t port,
                                           void (*done)(void *owner, int fd), void *owner);
void inward_dial_free(struct inward_dial *dial);

/* Takes over `fd`, which may be -1. */
void inward_answer(struct inward *inward, uint32_t id, int fd);
