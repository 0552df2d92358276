/* A sandbox's way out: its DNS, and the judging, dialling and relaying of its TCP connections.
 *
 * A connection takes three steps. Init holds the workload's connect() and tells us of it
 * (egress_connect). We answer with a verdict. If that is 0, init joins the workload's socket to
 * one of its own and gives us the other end (egress_joined).
 *
 * A revision ends each open connection that it would refuse or ask about, or would inspect where it
 * was a tunnel or the reverse. Requests under way are judged again. */
#pragma once

#include <event2/event.h>
#include <netinet/in.h>

#include "credential/keyring.h"
#include "policy/policy.h"
#include "proxy/audit.h"

/* Names resolve, inside, to 198.18.0.0/15. The sandbox itself is 198.18.0.1, and init keeps
 * connections to that and to loopback inside. */
enum {
    EGRESS_MAX_CONNECTIONS = 16384,
};

struct egress;

struct egress_config {
    struct event_base *loop;
    const struct policy *policy; /* borrowed, like the next two */
    const json_t *settings;      /* see compiler/settings.h */
    struct audit *audit;
    void (*verdict)(void *owner, uint32_t id, int error); /* 0, or what connect() fails with */
    void *owner;
    struct tls *tls; /* borrowed; NULL if the sandbox has no certificate authority */
    struct asks *(*asks)(void *owner);
    void (*portal)(void *owner, int fd, const struct actor *actor); /* takes cordon.internal's */
    const char *sandbox;                                            /* its name; borrowed */
};

struct dial {
    uint32_t id;
    struct in6_addr address; /* IPv4 as ::ffff:a.b.c.d */
    uint16_t port;
    bool blocking; /* whether the caller would wait in connect() anyway */
    struct actor actor;
    const char *program_fault; /* why one of its programs is not to be believed, or NULL */
};

/* On the start path: it does nothing that can wait for the first connection. */
must_check struct egress *egress_new(const struct egress_config *config);
void egress_free(struct egress *egress);

/* Takes over both sockets, which are bound inside the sandbox and do not block. */
void egress_serve_names(struct egress *egress, int udp, int tcp);

/* The address that a name in normal form has, or will have, inside. */
must_check bool egress_address_of(struct egress *egress, const char *name, struct in_addr *ret);

/* Takes over a wire to the supervisor of a sandbox that has services. */
void egress_add_peer(struct egress *egress, const char *sandbox, int fd);

/* Judges every open connection by a new policy. The old one may be freed afterwards. */
void egress_revise(struct egress *egress, const struct policy *policy, struct tls *tls);

/* The way in shares it. */
struct pipeline *egress_pipeline(struct egress *egress);

/* Borrows `keyring`. Call it again after each change: that ends the exchanges which used a provider
 * that is now disabled. */
void egress_set_keyring(struct egress *egress, const struct keyring *keyring);

/* Leads to exactly one verdict, perhaps before it returns. Copies what it keeps. */
void egress_connect(struct egress *egress, const struct dial *dial);

/* Follows each verdict of 0. Takes over `fd`, which is -1 if the caller has gone. */
void egress_joined(struct egress *egress, uint32_t id, int fd);

/* Whether bytes that the workload wrote are still on their way out. A supervisor whose workload
 * has ended lingers, briefly, until they are not. */
bool egress_busy(const struct egress *egress);
