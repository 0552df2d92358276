/* Each call has a TLS connection of its own, on which both stations present their SVIDs:
 *
 *     from the caller   u32 port, once it has checked who answers
 *     from the callee   u32 length, and so much of a PEER_ANSWER as follows its number
 *
 * After an answer of 0 come the workloads' bytes. close_notify stands for a half-close, and any
 * other end for a reset. */
#pragma once

#include "fleet/mesh/mesh.h"
#include "fleet/mesh/news.h"

#include "base/link.h"
#include "identity/verify.h"
#include "proxy/peer_wire.h"
#include "proxy/pipeline/transport.h"

enum {
    MESH_MAX_STRANGERS = 512, /* connections that are yet to be put through to the supervisor */
    MESH_MAX_INCOMING = 16384,
    MESH_MAX_PER_CALLER = 4096,
    MESH_MAX_ANSWER = 4096,
    MESH_GREETING_SECONDS = 10, /* to connect, shake hands and name a port */
    MESH_NAMING_SECONDS = 3,    /* for the node's word of a caller, which its call may overtake */
};

TAILQ_HEAD(crossings, crossing);

/* Another sandbox in one role, and the supervisor's wire for that. */
struct contact {
    LIST_ENTRY(contact) entry; /* until it is retired */
    struct mesh *mesh;
    enum mesh_role role;
    char *name, *identity, *address;
    struct link *wire;          /* NULL once the supervisor has closed it */
    bool stale;                 /* not yet named by the roster that is being read */
    bool lost_address;          /* the node has named it without one since its wire was made */
    bool retired;               /* it takes no new connections */
    struct crossings crossings; /* the newest first */
    size_t count;
    uint32_t last_number;
};

/* One connection between two workloads. */
struct crossing {
    TAILQ_ENTRY(crossing) entry; /* of its contact, or else of the strangers */
    struct mesh *mesh;
    struct contact *contact;
    uint32_t number, port;
    struct transport *far, *near; /* to the other station; and on this side, once it is carried */
    char *identity;               /* that the other station has proved */
    bool incoming, answered, carried;
};

struct mesh {
    struct turn turn;
    struct verifier *verifier;
    struct listener *listener;
    mesh_introduce_fn *introduce;
    void *owner;
    LIST_HEAD(, contact) contacts;
    struct crossings strangers; /* the oldest first */
    size_t stranger_count, incoming_count;
};

/* contacts.c */
struct contact *contact_find_caller(const struct mesh *mesh, const char *identity);
void contact_release(struct contact *contact); /* frees one that is retired and unused */

/* Sends the supervisor `number` and then `rest`. Takes over `fd`, which may be -1. */
void contact_tell(const struct contact *contact, enum peer_frame type, uint32_t number,
                  struct cursor rest, int fd);

/* crossing.c. A new one takes over `fd` and `ssl`, and is a stranger until it joins a contact. */
struct crossing *crossing_new(struct mesh *mesh, int fd, SSL *ssl, bool incoming);
void crossing_join(struct crossing *crossing, struct contact *contact, uint32_t number);
struct crossing *crossing_find(const struct contact *contact, uint32_t number);
void crossing_carry(struct crossing *crossing, int fd); /* takes over `fd` */
void crossing_free(struct crossing *crossing);          /* resets whatever is still open */

/* Once the handshake is over: sets its identity. */
must_check bool crossing_verify(struct crossing *crossing, struct error *err);

/* Appends what follows the number in a PEER_ANSWER that refuses. */
void refusal_write(struct buf *out, int error, const struct error *why);

enum answer {
    ANSWER_INCOMPLETE,
    ANSWER_MALFORMED,
    ANSWER_REFUSED, /* with *ret_error and *why */
    ANSWER_ACCEPTED,
};

/* A callee's, with its length. Consumes only one that accepts. */
must_check enum answer answer_read(struct cursor *in, int *ret_error, struct error *why);

/* incoming.c and outgoing.c. Each serves `far` until the connection is carried, and hears what the
 * supervisor says on a contact's wire after the number. */
void incoming_accept(void *owner, int fd); /* `owner` is the mesh */
void incoming_greet(struct crossing *crossing);
must_check bool incoming_hear(struct contact *caller, uint32_t number, struct frame *frame);
void outgoing_greet(struct crossing *crossing);
must_check bool outgoing_hear(struct contact *callee, uint32_t number, struct frame *frame);
