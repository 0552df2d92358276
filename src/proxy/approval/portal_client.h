/* Between portal.c, which speaks HTTP, and routes.c. */
#pragma once

#include <sys/queue.h>

#include "http/body.h"
#include "proxy/approval/conduit.h"
#include "proxy/approval/portal.h"

struct portal {
    struct portal_config config;
    LIST_HEAD(, portal_client) clients;
    size_t count, bytes;
    size_t calls;
    struct conduits conduits;
    json_int_t last_call;
    int64_t second; /* and the calls in it: */
    unsigned calls_lately;
};

struct portal_client {
    LIST_ENTRY(portal_client) link;
    struct portal *portal;
    int fd;
    struct actor actor;
    struct event *readable, *writable, *deadline;
    enum {
        CLIENT_READING,
        CLIENT_WAITING, /* for a person or the node */
        CLIENT_WRITING,
        CLIENT_CLOSING,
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

/* Each of these may free the client. */
void portal_reply(struct portal_client *client, unsigned status, struct cursor json);
void portal_reply_json(struct portal_client *client, unsigned status, const json_t *body);
void portal_refuse(struct portal_client *client, const struct error *err);

/* If it is true, the client has been answered or waits. */
must_check bool portal_route(struct portal_client *client, const json_t *request,
                             struct error *err);
