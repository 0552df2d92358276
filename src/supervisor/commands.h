/* Command rules, outside the wall: decides on the programs that init holds at their start. */
#pragma once

#include "supervisor/supervisor.h"

/* INIT_EXEC, whose id and actor have been read. Takes over the actor. */
must_check bool commands_on_exec(struct supervisor *sup, uint32_t id, struct actor *actor,
                                 struct cursor body);

/* INIT_EXEC_GONE */
void commands_on_gone(struct supervisor *sup, uint32_t id);
