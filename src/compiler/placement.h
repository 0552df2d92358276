/* Which driver a sandbox is for, and what that driver's advert changes about paths.
 *
 * An advert is the part of a driver's capabilities that a policy is made from:
 *
 *     {os, shares_files, filesystem_baseline?: {read_only, read_write}}
 *
 * with clean, sorted paths, so that equal meaning is json_equal. */
#pragma once

#include "compiler/compilation.h"

/* Follows sources_read. Fills c->placement. */
must_check bool placement_choose(struct compilation *c);

/* Comes before any link is believed: a workload could have made one where the baseline writes. */
void placement_expose_baseline(struct compilation *c);

/* Follows the grants of the layers and of the project. `read_only` is what authors listed so, and
 * is not granted yet. */
must_check bool placement_grant_baseline(struct compilation *c, const struct strv *read_only);

/* Whether `path`, which is clean, names a file of the driver's and not of this host's. */
bool placement_is_foreign(const struct compilation *c, const char *path);
