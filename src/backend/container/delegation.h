/* Limits. An engine would put init under them too, and one that cannot set them may only warn. So
 * the container gets cgroups to divide, beneath the node's own, and the outpost does there what the
 * native driver does on the host. */
#pragma once

#include "backend/container/binds.h"
#include "backend/container/engine.h"

/* Appends the names of those that can be had. */
void delegation_advertise(const struct engine *engine, json_t *enforces);

/* Where the groups for `limits` of docs/driver-contract.md are to be, as {CONTROLLER: {group,
 * mount}}. Nothing is made yet, so that it can be noted first. */
must_check json_t *delegation_plan(const json_t *limits, const char *container, struct error *err);

must_check bool delegation_make(const json_t *plan, struct binds *binds, struct error *err);
must_check bool delegation_admit(const json_t *plan, pid_t pid, struct error *err);

/* With the groups that the outpost made in them, once the processes are gone. */
must_check bool delegation_remove(const json_t *plan, struct error *err);

/* The one that the outpost made for the memory limit, or NULL. */
must_check char *delegation_memory_group(const json_t *plan);
