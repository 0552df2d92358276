/* `mounts` of docs/driver-contract.md, in a container. */
#pragma once

#include "backend/container/binds.h"
#include "base/json.h"

#define SHARES_ROOT "/files" /* where the container has them */

/* Fails if they make no sense, or if one holds a place where an engine listens. */
must_check bool shares_admit(const json_t *mounts, struct error *err);

/* Root's are staged on the host, under the container's name, until shares_withdraw. */
must_check bool shares_offer(const json_t *mounts, const char *container, struct binds *binds,
                             struct error *err);
must_check bool shares_withdraw(const char *container, struct error *err);

/* Whether the container whose first process is `pid` has the very files. An engine goes by names
 * and follows links, which another sandbox could plant meanwhile; it may also see other mounts. */
must_check bool shares_verify(const json_t *mounts, pid_t pid, struct error *err);
