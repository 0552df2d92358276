/* The identities of sandboxes, and keeping those that listen supplied with proof of theirs. */
#pragma once

#include "node/box.h"

/* The SPIFFE ID of a new sandbox, by the settings. */
must_check char *identity_of(const json_t *settings, const char *name);

/* The identity section of node.yaml as it is now (compiler/identity_settings.h). */
must_check json_t *identity_settings(const struct node *node, struct error *err);

/* Whether it has a listener for outside callers. */
bool identity_listens(const struct box *box);

/* Before a launch, or a revision that opens a sandbox's first listener: refuses one that could not
 * verify whom node.yaml says. */
must_check bool identity_prepare(struct node *node, const struct policy *policy, struct error *err);

/* Gives a sandbox that listens for outside callers, or its station, what it needs. As
 * peers_introduce. */
void identity_deliver(struct box *box);

/* The same for all of them, once the bundle has changed. */
void identity_deliver_all(struct node *node);
