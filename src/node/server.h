/* HTTP, one request to a connection: on the node's socket from its own user, and on loopback
 * (node/web/loopback.h) from whoever has a token. */
#pragma once

#include "node/client.h"

must_check bool server_open(struct node *node, struct error *err);
void server_close(struct node *node);

/* The next connection, or -1. Out of descriptors, it gives the listener a rest. */
must_check int server_accept(struct event *listening);

/* Takes over a connection from loopback. */
void server_take_remote(struct node *node, int fd);
