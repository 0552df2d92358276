/* A hold freezes a sandbox and revokes its providers. While it lasts the record has "hold":
 * {scope, time, reason}, with the scope "sandbox" or "workspace". A sandbox's own hold outranks the
 * workspace's, so releasing the one does not release the other. */
#pragma once

#include "node/box.h"

/* Reads the workspace's hold, and makes every running sandbox agree with it. */
must_check bool hold_recover(struct node *node, struct error *err);

/* Refuses to start anything under a hold. `record` is NULL for a new sandbox. */
must_check bool hold_check(const struct node *node, const json_t *record, struct error *err);

/* `why` is {actor, reason}. `box` is NULL if the sandbox does not run. */
must_check bool hold_sandbox(struct node *node, json_t *record, struct box *box, bool held,
                             const json_t *why, struct error *err);
must_check bool hold_workspace(struct node *node, bool held, const json_t *why, struct error *err);
