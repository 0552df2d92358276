/* A subscription's login, from `login:` in an agent's file. In the effective policy's `agent`:
 *
 *     "login": {"account", "store", "file", "beside": [PATTERN], "link", "hosts": [HOST],
 *               "take_turns": HOST}
 *
 * `store` is a directory, relative to the state directory, that the account's sandboxes all have at
 * LENT_LOGIN. The agent keeps `file` there, and its locks and drafts under the names of `beside`.
 * Both agents replace the file by renaming, so sharing that one file would not do. The login that
 * the agent has on the host is not used, because refreshing a copy would sign the original out. */
#pragma once

#include "compiler/compilation.h"
#include "policy/schema.h"

#define LOGIN_RULE "login"

/* For `file` and `beside`, and for a host. */
schema_reader login_check_name, login_check_host;

/* If the request has `login`. The first fills in the agent's document, and the second adds the
 * vendor's hosts from it, in a revision too. */
must_check bool login_apply(struct compilation *c);
must_check bool login_allow_hosts(struct compilation *c);

/* Refuses an effective policy under which a connection to those hosts could be terminated. */
must_check bool login_check_tunnels(const json_t *document, struct error *err);
