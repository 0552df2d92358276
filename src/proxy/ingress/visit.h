/* A connection to a service, from the inside.
 *
 *     callers.c, or a door in ingress.c ─▶ visit.c ─▶ reception.c, for HTTP
 *                                                  └▶ a relay, for anything else */
#pragma once

#include "base/link.h"
#include "inbound/judge.h"
#include "proxy/ingress/ingress.h"
#include "proxy/ingress/sniff.h"
#include "proxy/relay.h"

TAILQ_HEAD(visits, visit);

struct ingress {
    struct ingress_config config;
    const struct inbound_policy *policy;
    struct pipes pipes;
    LIST_HEAD(, door) doors;
    LIST_HEAD(, port_sessions) sessions;
    struct visits all;
    struct visits strangers; /* oldest first */
    size_t count, stranger_count;
    bool closed;
};

/* A sandbox that calls, for as long as its wire or any of its visits lasts. */
struct local_caller {
    struct ingress *ingress;
    char *sandbox, *id;
    struct link *link; /* NULL once closed */
    struct visits visits;
    size_t count;
};

struct visit {
    struct ingress *ingress;
    const struct service *service;
    int client, server;

    /* From another sandbox, */
    struct local_caller *caller;
    uint32_t number;
    bool answered;

    /* or from outside. */
    char address[ADDRESS_TEXT_SIZE];
    struct event *stranger_due; /* NULL once it has proved who it is */

    struct inward_dial *dial;
    struct event *client_spoke, *server_spoke;
    struct opa_query *query;
    struct sniff_watch watch;
    struct relay *relay;
    struct reception *reception;
    TAILQ_ENTRY(visit) link, group_link; /* among its caller's, or the strangers */
};

/* ingress.c */
struct mcp_sessions *ingress_sessions(struct ingress *ingress, uint16_t port);

/* callers.c. `why` is NULL if `error` is 0. */
void caller_answer(struct local_caller *caller, uint32_t number, int error,
                   const struct error *why);
void caller_forget(struct visit *visit);

/* visit.c. Each may free the visit. */
void visit_from_sandbox(struct local_caller *caller, uint32_t number, uint16_t port);
void visit_carry(struct visit *visit, int fd);
void visit_from_outside(struct ingress *ingress, const struct service *service, int fd);
void visit_revise(struct visit *visit);
void visit_free(struct visit *visit);

void visit_note_identified(struct visit *visit);
struct audit_caller visit_describe(const struct visit *visit, const char *id);
void visit_explain_absence(const struct visit *visit, struct error *ret);

/* reception.c: takes over the visit's sockets. */
must_check struct reception *reception_new(struct visit *visit);
void reception_free(struct reception *reception);
void reception_revise(struct reception *reception);
bool reception_busy(const struct reception *reception);
