/* One sandbox's container, from its plan to its removal. */
#pragma once

#include "backend/backend.h"
#include "backend/container/engine.h"

/* A place's notes. Each is written before what it names is made, or as soon as that has a name. */
#define NOTE_PLAN "plan"       /* {engine, name, cgroups}: see backend/container/delegation.h */
#define NOTE_OUTPOST "outpost" /* the container's first process: see driver/objects.h */

/* Checks `params` of `create`, and has the image ready. Gives `details`. */
must_check json_t *container_plan(const struct engine *engine, const struct conversation *talk,
                                  const struct backend_place *place, const json_t *params,
                                  struct error *err);

/* Starts it and answers `stream`, and then stays until either has ended. False if it has not
 * answered. */
must_check bool container_run(const struct engine *engine, const struct conversation *talk,
                              const struct backend_place *place, const json_t *mounts,
                              struct error *err);

must_check bool container_remove(const struct backend_place *place, struct error *err);

/* `usage` of docs/driver-contract.md, without a word to the engine; or NULL. */
must_check json_t *container_usage(const struct backend_place *place);
