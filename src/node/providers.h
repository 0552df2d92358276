/* The node's providers. node->providers holds each under its name, as the store does:
 *
 *     {name, type, type_text, url, hosts, enabled, updated, secrets: [{variables, optional,
 * value}]}
 *
 * `updated` grows with each change. A `value` leaves the node only through node/delivery.h. */
#pragma once

#include "node/client.h"

#define PROVIDERS_PATH "/v1/providers"

must_check bool providers_load(struct node *node, struct error *err);

/* As api_serve, for what follows PROVIDERS_PATH in the target. */
must_check bool providers_serve(struct client *client, const char *method, const char *path,
                                const json_t *request, struct error *err);
