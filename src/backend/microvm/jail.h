/* All that QEMU and its file servers see of the host: /usr to run from, what the guest boots from,
 * and the files that are shared with it. */
#pragma once

#include "backend/microvm/machine.h"

/* Inside. The two files of boot.h are at the top. */
#define JAIL_SHARE "/share"

/* Moves this process to a mount namespace of its own, and builds the jail on `root`. */
must_check bool jail_build(const char *root, const struct machine *machine, const char *boot,
                           const json_t *mounts, struct error *err);

/* For the first process of new pid and mount namespaces. Root becomes nobody in particular. Fails
 * with errno. */
must_check bool jail_enter(const char *root);
