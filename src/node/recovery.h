/* What a new node makes of whatever the last one left, having died at any point.
 *
 *     running, and alive     checked for drift, and sent any revision, hold or secret that it lacks
 *     running, and gone      the end that its supervisor left, or else the reason "lost"
 *     any other, and alive   killed as an "orphan", as is one whose control socket is gone
 */
#pragma once

#include "node/node.h"

/* Takes back the sandboxes that run, closes the records of those that do not, and starts to look
 * for orphans: sandboxes that run though no record says so. */
must_check bool recovery_run(struct node *node, struct error *err);

/* Ends the sandbox in that directory, if one lives there, with a receipt. `record` is the stopped
 * one that it has, which is brought up to date, or NULL to look for it. */
must_check bool recovery_end_orphan(struct node *node, const char *id, json_t *record,
                                    struct error *err);
