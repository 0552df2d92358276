/* A connection out, from the inside. egress.c is its life, and egress_judge.c its decisions. */
#pragma once

#include "proxy/approval/asks.h"
#include "proxy/egress.h"
#include "proxy/interception.h"
#include "proxy/tunnel.h"

struct egress {
    struct egress_config config;
    struct reach_config reach;
    struct names names;
    struct dns *dns;
    struct resolver resolver;
    struct peers peers;
    struct pipes pipes;
    const struct keyring *keyring; /* NULL without providers */
    struct pipeline *pipeline;     /* made when first needed */
    TAILQ_HEAD(, connection) all;
    TAILQ_HEAD(, connection) expected; /* given a verdict of 0 and not yet joined, oldest first */
    size_t count;
};

struct connection {
    struct egress *egress;
    uint32_t id;
    struct way way;
    bool blocking;
    const char *rule; /* that allowed it, or NULL */
    bool inspected;
    bool undialled; /* on purpose: it is left to a request that is allowed */

    struct event *hold;
    bool answered, expected;
    int client;

    struct ask_wait *ask;
    struct event *hang_up; /* of a client that waits for a person */
    struct reach *reach;
    struct peer_call *call;

    /* The outward outcome: one of these. */
    int server;
    bool peer_ready, portal;
    int error;
    struct notice notice;

    struct tunnel *tunnel;
    struct interception *interception;
    struct rebuff *rebuff;
    TAILQ_ENTRY(connection) link, expected_link;
};

/* Why a connection is refused, for the audit log and the client. */
struct objection {
    const char *code, *rule, *reason;
    const char *address; /* if that, and not the name, is at fault */
    const char *remedy;  /* what would allow it */
    const char *hint;    /* what else the client could do */
};

/* Any of these may free the connection. */

/* egress.c */
void connection_free(struct connection *conn);
void connection_settle(struct connection *conn, int error); /* the outward outcome is known */
void connection_reach_out(struct connection *conn);
void connection_await_person(struct connection *conn);

/* egress_judge.c. connection_record only writes the audit event, and connection_explain only gives
 * the text for the client: neither frees it. */
void connection_judge(struct connection *conn);
void connection_refuse(struct connection *conn, const struct objection *objection);
void connection_refuse_by_policy(struct connection *conn, struct network_verdict verdict,
                                 const char *address);
void connection_record(const struct connection *conn, const struct objection *objection);
must_check char *connection_explain(const struct connection *conn,
                                    const struct objection *objection);
