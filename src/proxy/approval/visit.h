/* Between portal.c, which speaks HTTP, and routes.c. */
#pragma once

#include <sys/queue.h>

#include "http/body.h"
#include "proxy/approval/conduit.h"
#include "proxy/approval/portal.h"

struct portal {
    struct portal_config config;
    LIST_HEAD(, visit) visits;
    size_t count, bytes;
    size_t calls;
    struct conduits conduits;
    json_int_t last_call;
    int64_t second; /* and the calls in it: */
    unsigned calls_lately;
};

struct visit {
    LIST_ENTRY(visit) link;
    struct portal *portal;
    int fd;
    struct actor actor;
    struct event *readable, *writable, *deadline;
    enum {
        VISIT_READING,
        VISIT_WAITING, /* for a person or the node */
        VISIT_WRITING,
        VISIT_CLOSING,
    } state;
    struct buf in, body, out;
    size_t charged; /* of the portal's bytes */
    char *method, *target;
    struct http_body framing;
    bool upgrades; /* it asked for a stream */

    /* What it waits for: one of these */
    struct inquiry *inquiry;
    struct ask_wait *watch;
    json_int_t call;
    struct event *answer; /* the node's, to that call */
};

/* Each of these may free the visit. */
void visit_reply(struct visit *visit, unsigned status, struct cursor json);
void visit_reply_json(struct visit *visit, unsigned status, const json_t *body);
void visit_refuse(struct visit *visit, const struct error *err);

/* If it is true, the visit has been answered or waits. */
must_check bool visit_route(struct visit *visit, const json_t *request, struct error *err);
