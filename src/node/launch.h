/* Starting a sandbox. On success the client has gone to its supervisor. */
#pragma once

#include "node/server.h"

must_check bool launch_new(struct client *client, const json_t *request, struct error *err);

/* Under the very policy that it had. */
must_check bool launch_again(struct client *client, json_t *record, const json_t *request,
                             struct error *err);
