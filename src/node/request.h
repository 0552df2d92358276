/* The members of a request that describe a process (docs/openapi.yaml). */
#pragma once

#include "base/link.h"
#include "node/client.h"
#include "sandbox/spawn.h"

/* Reads `stdio`, `umask` and the client's resource limits, and checks that it can take a stream. */
must_check bool request_read_settings(const struct client *client, const json_t *request,
                                      struct spawn_settings *ret, struct error *err);

/* Appends an array of byte strings. */
must_check bool request_read_list(const json_t *request, const char *member, struct strv *list,
                                  struct error *err);

/* Whether the caller has a hard limit that the node, and so its sandboxes, cannot reach. */
bool request_exceeds_node(const struct spawn_settings *settings);

/* Hands the client to the supervisor, with a process to start. Takes over `gate`, which is -1
 * unless the spawn is gated. `flags` are enum run_flag. */
void request_run(struct link *supervisor, struct client *client, const struct spawn *spawn,
                 int gate, uint32_t flags, const struct strv *notices);
