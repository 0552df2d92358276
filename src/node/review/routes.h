/* What the rest of the node needs of the review profile. */
#pragma once

#include "node/node.h"

#define BOX_REVIEW "review" /* in a sandbox's directory: the store of its layers */

/* Fails with changes_waiting if removing the sandbox would, or might, lose some. */
must_check bool review_check_empty(const struct node *node, const json_t *record,
                                   struct error *err);
