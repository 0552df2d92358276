/* A workload's connection whose requests are read: a conversation, with the way out as its owner.
 */
#pragma once

#include "proxy/pipeline/pipeline.h"
#include "proxy/reach.h"

struct inspection;

/* Pointers are borrowed. */
struct inspection_config {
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

    void (*done)(void *owner); /* once, from the loop; the owner frees the inspection */
    void *owner;
};

must_check struct inspection *inspection_new(const struct inspection_config *config);
void inspection_free(struct inspection *inspection);

/* Whether bytes from the client have yet to leave this machine. */
bool inspection_busy(const struct inspection *inspection);
