/* One request to the node: who sent it, and its answer. node/server.h reads it. */
#pragma once

#include "base/wire.h"
#include "node/node.h"

enum role {
    ROLE_UNKNOWN, /* its credential was no good */
    ROLE_PERSON,  /* the node's own user, with no credential */
    ROLE_REVIEWER,
    ROLE_AGENT,
    ROLE_APPROVER, /* a reviewer who may also decide */
    ROLE_OPERATOR, /* does what a person does, but lets nobody else in */
};

enum {
    PRINCIPAL_NAME_SIZE = 128,
};

struct principal {
    enum role role;
    bool inside;                    /* it is a sandbox, by way of cordon.internal */
    char name[PRINCIPAL_NAME_SIZE]; /* of that sandbox, or of the token */
};

struct client {
    LIST_ENTRY(client) bearers;    /* unless it is a person */
    TAILQ_ENTRY(client) strangers; /* while it is remote, and has shown no token */
    struct principal who;
    struct node *node;
    pid_t pid;   /* 0 unless it came by the node's socket */
    bool remote; /* it came by loopback */
    struct wire wire;
    struct event *readable, *writable;
    bool asked;       /* the request is in, and anything further means that the client has left */
    bool upgrades;    /* it asked for a stream */
    int passed;       /* a descriptor that came with the request, or -1 */
    char *last_event; /* its Last-Event-ID, or NULL */
    struct timespec asked_at; /* by CLOCK_MONOTONIC */

    /* For an answer that is not ready. `forget` is called if the client is freed meanwhile, and
     * `drained` when all that was sent has gone out. */
    void (*forget)(struct client *client);
    void (*drained)(struct client *client);
    void *state;
};

/* For the server. The first two take over `fd`, and the second is for one from loopback. A client
 * becomes a bearer once `who` is a token or a sandbox. */
must_check struct client *client_new(struct node *node, int fd, event_callback_fn on_readable);
must_check struct client *client_new_stranger(struct node *node, int fd,
                                              event_callback_fn on_readable);
void client_become_bearer(struct client *client);
size_t clients_of_token(const char *name);

/* Whether it would start another node, if this one left. */
bool client_can_replace_node(const struct client *client);

/* A client whose request came another way, and whose answer goes to `fd`. Takes that over. */
must_check struct client *client_adopt(struct node *node, int fd, const struct principal *who);

/* Ends the answers still under way to a token or, with `inside`, to a sandbox. */
void clients_dismiss(const char *name, bool inside);
void clients_dismiss_remotes(void);

/* For records: "person:USER", "ROLE:TOKEN" or "sandbox:NAME". */
must_check char *client_actor(const struct client *client);

/* Each of these is the end of the client, for the caller. */
void client_reply(struct client *client, const json_t *body);
void client_reply_text(struct client *client, struct cursor json);
void client_reply_as(struct client *client, const char *content_type, struct cursor body);
void client_refuse(struct client *client, const struct error *err);
must_check int client_upgrade(struct client *client); /* its connection, for the supervisor */
void client_free(struct client *client);

/* An answer of unknown length: after this, client_send any number of times and then client_free. */
void client_begin(struct client *client, const char *content_type);
void client_send(struct client *client, struct cursor bytes);
