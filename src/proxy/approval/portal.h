/* http://cordon.internal: one request to a connection, all of it hostile. Nothing here decides an
 * approval. */
#pragma once

#include "proxy/approval/gate.h"

enum {
    PORTAL_MAX_CLIENTS = 1024,
    PORTAL_MAX_BODY = 2 << 20,
    PORTAL_MAX_DEPTH = 64,
    PORTAL_MAX_BYTES = 16 << 20, /* of all requests and answers that are under way */
    PORTAL_MAX_CALLS = 16,       /* to the node, at once */
    PORTAL_MAX_STREAMS = 16,     /* besides those */
    PORTAL_CALLS_PER_SECOND = 100,
    PORTAL_MAX_CALL_BODY = 64 << 10,
    PORTAL_PATIENCE_MS = 30000, /* for a whole request, and for each part of an answer */
};

/* All borrowed. */
struct portal_config {
    struct event_base *loop;
    struct gate gate;
    const char *sandbox;
    char *const *policy_text; /* wherever the present revision's is kept */

    /* Sends {call, method, target, body, upgrade}. portal_relay should follow. */
    bool (*call_node)(void *owner, const json_t *call, struct error *err);

    /* An agent has run its hook, or the standby for one that was displaced. */
    void (*hook_called)(void *owner, bool standby);
    void *owner;
};

struct portal;

must_check struct portal *portal_new(const struct portal_config *config);
void portal_free(struct portal *portal);

/* Both take over `fd`. portal_relay's carries the node's answer, or is -1 if there will be none. */
void portal_serve(struct portal *portal, int fd, const struct actor *actor);
void portal_relay(struct portal *portal, json_int_t call, int fd);
