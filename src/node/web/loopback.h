/* The API on a port of 127.0.0.1, for those who have a token. Anyone on the machine can connect,
 * and so can any page in a browser; nobody there is taken for a person.
 *
 * It is open while node.yaml says so, while a person's POST /v1/listener stands, or while a console
 * has a session. The next node opens the same port, and none leaves for being idle meanwhile. */
#pragma once

#include "http/head.h"
#include "node/api.h"

/* On every answer there */
#define LOOPBACK_FIELDS                                                                            \
    "Cache-Control: no-store\r\n"                                                                  \
    "Content-Security-Policy: default-src 'none'; script-src 'self'; style-src 'self'; "           \
    "img-src 'self'; connect-src 'self'; base-uri 'none'; form-action 'none'; "                    \
    "frame-ancestors 'none'; require-trusted-types-for 'script'\r\n"                               \
    "Cross-Origin-Opener-Policy: same-origin\r\n"                                                  \
    "Cross-Origin-Resource-Policy: same-origin\r\n"                                                \
    "Referrer-Policy: no-referrer\r\n"                                                             \
    "X-Content-Type-Options: nosniff\r\n"

/* A failure is only logged: sandboxes do not depend on it. */
void loopback_recover(struct node *node);

/* 0 and NULL while it is closed. */
uint16_t loopback_port(void);
must_check json_t *loopback_url(void);

/* Opens it if need be, at the request's `port` or any. */
must_check bool loopback_open(const struct call *call, struct error *err);

/* Closes it, unless something still wants it. */
void loopback_release(struct node *node);

/* POST and DELETE /v1/listener */
must_check bool loopback_keep(const struct call *call, struct error *err);
must_check bool loopback_drop(const struct call *call, struct error *err);

/* For node/server.c. loopback_serve is as api_serve. */
must_check bool loopback_check_origin(const struct http_head *head, struct error *err);
bool loopback_refuse_stranger(struct error *err);
must_check bool loopback_serve(struct client *client, const char *method, const char *target,
                               const json_t *request, struct error *err);
