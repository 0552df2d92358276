/* A workload's connection whose requests are read: a conversation that the way out owns. */
#pragma once

#include "proxy/pipeline/pipeline.h"
#include "proxy/reach.h"

struct interception;

/* Pointers are borrowed. */
struct interception_config {
    struct pipeline *pipeline;
    struct audit *audit;
    struct tls *tls;
    const struct reach_config *reach;
    struct way *way;
    const char *rule;   /* that allowed the connection, or else */
    const char *notice; /* why it was refused */
    int client, server; /* taken over; the server may be -1 */

    void (*done)(void *owner); /* once, from the loop; the owner frees the interception */
    void *owner;
};

must_check struct interception *interception_new(const struct interception_config *config);
void interception_free(struct interception *interception);

/* As conversation_revise, once `reach` has the new policy. Not for one with a notice. */
void interception_revise(struct interception *interception, const char *rule);

/* Whether bytes from the client have yet to leave this machine. */
bool interception_busy(const struct interception *interception);
