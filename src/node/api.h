/* The routes of docs/api.md. */
#pragma once

#include "node/server.h"

/* If it is true, the client has been answered or will be. If not, it is still the caller's. */
must_check bool api_serve(struct client *client, const char *method, char *target,
                          const json_t *request, struct error *err);
