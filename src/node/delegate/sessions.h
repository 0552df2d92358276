/* A session is one run of `cordon mcp`. It lasts as long as the process that opened it, through any
 * change of nodes. The person's launch request may hold secrets, so it is only in memory. */
#pragma once

#include "node/client.h"

/* Before its id, in a principal's name. No token or sandbox can be called so. */
#define SESSION_PREFIX "mcp/"

enum {
    SESSION_ID_BYTES = 6,
};

must_check bool sessions_recover(struct node *node, struct error *err);

/* Gives {id, token}. */
must_check json_t *session_open(const struct client *client, const json_t *request,
                                struct error *err);

/* These three take a principal's name. The last gives a copy. */
bool session_exists(const char *name);
must_check bool session_renew(const char *name, const json_t *request, struct error *err);
must_check json_t *session_request(const char *name, struct error *err);

/* That many random bytes in hex, between two texts. */
must_check char *random_word(const char *before, size_t bytes, const char *after);
