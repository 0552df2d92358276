/* A wire on an event loop. Any callback may free its link. */
#pragma once

#include <event2/event.h>

#include "base/json.h"
#include "base/wire.h"

struct link;

struct link_handlers {
    /* Returning false says that the frame made no sense, and closes the link. */
    bool (*frame)(void *owner, struct frame *frame);
    void (*closed)(void *owner);  /* after the last frame; the owner must free the link */
    void (*drained)(void *owner); /* optional: a backlog has been sent */
};

/* Takes over `fd`. */
must_check struct link *link_new(struct event_base *loop, int fd,
                                 const struct link_handlers *handlers, void *owner);
void link_free(struct link *link);

/* Bytes to go out ahead of the first frame, and not before it. */
void link_set_preamble(struct link *link, const char *text);

/* These take over the descriptors. A link whose peer has left swallows what it is given. */
void link_send(struct link *link, uint16_t type, struct cursor body, const int *fds, size_t count);
void link_send_json(struct link *link, uint16_t type, const json_t *body, const int *fds,
                    size_t count);
void link_send_secret(struct link *link, uint16_t type, struct cursor body); /* wiped once sent */
size_t link_backlog(const struct link *link);
void link_trim(struct link *link); /* as wire_trim */

/* Receives nothing more until it is resumed. Frames that have come are still handled. */
void link_pause(struct link *link, bool paused);

/* Handles what has arrived, without waiting for the loop to come round. */
void link_poll(struct link *link);
