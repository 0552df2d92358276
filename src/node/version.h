/* Putting another policy in a sandbox's place. The receipt's commit is the moment at which that
 * happens. Before it there is only a staged file, and what follows it, the push and the file's
 * installation, any later node can finish. */
#pragma once

#include "node/box.h"

struct version {
    const struct policy *policy;
    struct cursor bytes;
    json_t *recipe;
    json_int_t number;
    const json_t *refusal; /* of the revision that this one undoes, or NULL */
};

/* `box` is NULL if the sandbox does not run. `more` has the receipt's own members. A failure
 * changes nothing. */
must_check bool version_commit(struct node *node, json_t *record, struct box *box,
                               const struct version *version, json_t *more, struct error *err);

/* Sends the supervisor the record's revision, whose policy is `bytes`. */
void version_push(struct box *box, struct cursor bytes);

/* Commits the one before again, which the supervisor still has. */
must_check bool version_go_back(struct box *box, const json_t *refusal, struct error *err);
