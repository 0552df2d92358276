/* Runs a policy's `setup` ahead of the workload, whose session carries the output meanwhile. */
#pragma once

#include "supervisor/supervisor.h"

bool setup_on_frame(struct supervisor *sup, struct frame *frame); /* SUPERVISOR_SETUP */

/* For a supervisor that has a setup: starts the workload once that has succeeded, and else ends the
 * sandbox. Takes over the descriptors, which are as for control_spawn. */
void setup_precede(struct supervisor *sup, const struct spawn *workload, int fds[SPAWN_MAX_FDS]);

/* What init says of SETUP_PROCESS, after the id. */
bool setup_on_process(struct supervisor *sup, struct frame *frame);

/* These do nothing, and the first is false, once the workload's turn has come. */
bool setup_signal(struct supervisor *sup, uint32_t signal);
void setup_hear(struct supervisor *sup, struct cursor output);
void setup_end(struct supervisor *sup, uint32_t code); /* the sandbox has */
