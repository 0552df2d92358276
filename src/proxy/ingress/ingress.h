/* A sandbox's way in: its services, called by other sandboxes over their wires (proxy/peer_wire.h)
 * and by anyone with an SVID at a listener. docs/services.md says what each side sees.
 *
 * Nothing is swapped, redacted or signed in a call. If this sandbox has a provider, a call with a
 * placeholder in its head is refused. A listener carries only HTTP. */
#pragma once

#include "identity/verify.h"
#include "proxy/ingress/opa.h"
#include "proxy/inward.h"
#include "proxy/pipeline/pipeline.h"

enum {
    INGRESS_MAX_CONNECTIONS = 8192,
    INGRESS_MAX_PER_SANDBOX = 2048, /* so that one caller cannot shut the others out */
    INGRESS_MAX_STRANGERS = 512,    /* at a listener, and yet to prove who they are */
    INGRESS_STRANGER_SECONDS = 30,
};

struct ingress;

/* All borrowed. */
struct ingress_config {
    struct event_base *loop;
    struct audit *audit;
    struct pipeline *pipeline;
    struct inward *inward;
    const char *sandbox;
    struct opa *opa;                           /* NULL if none is consulted */
    struct verifier *(*verifier)(void *owner); /* NULL until the node has delivered one */
    void *owner;
};

/* It serves nothing until ingress_revise. */
must_check struct ingress *ingress_new(const struct ingress_config *config);

/* Opens the listeners that `next` adds, or else changes nothing: port_in_use or listen_failed. */
must_check bool ingress_prepare(struct ingress *ingress, const struct policy *next,
                                struct error *err);

/* Borrows a prepared policy, and judges every open connection by it. The old one may be freed
 * afterwards. */
void ingress_revise(struct ingress *ingress, const struct policy *policy);

/* Takes over a wire from the sandbox of that name and identity. */
void ingress_add_caller(struct ingress *ingress, const char *sandbox, const char *id, int fd);

/* Takes no more connections. Those that are being carried go on. */
void ingress_stop_listening(struct ingress *ingress);

/* Whether a server inside wrote bytes that its caller has yet to be sent. */
bool ingress_busy(const struct ingress *ingress);
