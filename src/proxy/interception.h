/* A workload's connection whose requests are read: a conversation, with the way out as its owner.
 */
#pragma once

#include "proxy/pipeline/pipeline.h"
#include "proxy/reach.h"

struct interception;

/* Pointers are borrowed. */
struct interception_config {
    struct pipeline *pipeline;
    struct audit *audit;
    struct tls *tls;
    struct reach_config reach;
    unsigned revision;
    const struct destination *to;
    const struct actor *actor;
    const char *rule;   /* that allowed the connection, or else */
    const char *notice; /* why it was refused */
    int client, server; /* taken over; the server may be -1 */

    void (*done)(void *owner); /* once, from the loop; the owner frees the interception */
    void *owner;
};

must_check struct interception *interception_new(const struct interception_config *config);
void interception_free(struct interception *interception);

/* Whether bytes from the client have yet to leave this machine. */
bool interception_busy(const struct interception *interception);
