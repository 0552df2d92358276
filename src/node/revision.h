/* Changing the policy of a sandbox that exists. node/version.h has the steps, and what a crash
 * between any two of them comes to. */
#pragma once

#include "node/box.h"

/* Compiles `change` (see compiler/revise.h), stores the result with a receipt that has `cause`, and
 * pushes it. Changes to one sandbox take their turns in the order given.
 *
 * If this is true, `done` is called once, and never before it has returned: when the supervisor has
 * loaded the revision, or with a failure. The answer is {name, digest, revision, changed, widens,
 * narrows, relaunch, notices}. A change that changes nothing makes no revision, and succeeds. */
must_check bool
revision_make(struct node *node, json_t *record, const json_t *change, const json_t *cause,
              void (*done)(void *owner, const struct error *failure, const json_t *answer),
              void *owner, struct error *err);

/* For an owner that goes away: `done` will not be called. Its changes are still made. */
void revision_disown(struct node *node, const void *owner);

/* Adds a grant that the sandbox has been given to its project's cordon.yaml. */
must_check bool revision_save_grant(struct node *node, const char *name, const json_t *grant,
                                    struct error *err);

/* The rest is for node/box.h. Call this when a supervisor has answered, or a sandbox has ended. */
void revisions_stir(struct node *node);

/* Goes back to the revision before, with a receipt that says why. */
void revision_refused(struct box *box, json_t *refusal);
