/* `mounts` of docs/driver-contract.md as one tree, in a mount namespace of the driver's own. The
 * host never sees it, and it goes with the last process in that namespace. */
#pragma once

#include "base/json.h"

/* Who is to use the tree, by the ids of the namespace that we were started in: root's workloads are
 * nobody in particular, and own just the `as_owner` mounts. Ask before staging_unshare. */
uid_t staging_user(void);
gid_t staging_group(void);

/* Moves this process into a private mount namespace. An ordinary user also gets a user namespace,
 * with the same ids as outside and all capabilities until the next exec. */
must_check bool staging_unshare(struct error *err);

/* Such a user namespace by itself, in which we have these ids. Fails with errno. */
must_check bool staging_enter_user_namespace(uid_t user, gid_t group);

/* Mounts the tree on the directory `at`. `map_owners` is whether the node is root; the mapping
 * leaves children that have exited, for the caller to reap or ignore. */
must_check bool staging_mount(const json_t *mounts, const char *at, bool map_owners,
                              struct error *err);
