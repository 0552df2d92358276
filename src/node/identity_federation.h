/* The bundles of other trust domains, in the files that node.yaml names. */
#pragma once

#include "base/json.h"

/* {TRUST_DOMAIN: bundle}, by the identity section. For a file that cannot be used there is a string
 * in place of the bundle, which is fit for a caller to read; *ret_fault is then the first such
 * error, and else has an empty code. */
must_check json_t *federation_read(const json_t *settings, struct error *ret_fault);

/* Adds to an inotify instance what announces that `path` was written, replaced, made or removed,
 * also where it is a link. */
must_check bool federation_watch(int watcher, const char *path);
