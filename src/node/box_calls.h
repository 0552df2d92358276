/* A sandbox's calls to the API, by way of cordon.internal. Its credential is its supervisor's link
 * itself, so there is none for a workload to find. */
#pragma once

#include "node/box.h"

/* Gives the supervisor a socket for the answer to the call that it has `said`. */
void box_calls_accept(struct box *box, json_t *said);

/* The box is about to be freed. */
void box_calls_forget(struct box *box);
