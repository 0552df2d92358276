/* Applies a layer to a directory, as layer.md of the OCI image specification describes. */
#pragma once

#include "unpack/stream.h"

/* Nothing outside `root` is touched: a link is followed as if that were the root, and a name with
 * `..` is refused. Owners, attributes, set-id and sticky bits, devices, FIFOs, and write permission
 * for group and others are left out. Changes the working directory. */
must_check bool changeset_apply(struct archive *tar, int root, struct tally *tally,
                                struct error *err);
