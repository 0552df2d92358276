/* The files that people write and Cordon finds by their names: policies, agents, provider types and
 * node.yaml. */
#pragma once

#include "base/buf.h"
#include "base/error.h"

/* `path` ends in .yaml. `text` is left without data if there is no such file, and holds more than
 * `limit` bytes if the file does. To go on without a file drops its denials and locks, so one that
 * was plainly meant to be there is policy_unreadable: a broken link, or a near miss of the name. */
must_check bool authored_read(const char *path, size_t limit, struct buf *text, struct error *err);
