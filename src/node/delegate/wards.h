/* Who owns what, and keeping each ward in step with its owner. */
#pragma once

#include "node/client.h"

/* A name is a random label and this. The dot keeps it from any NAME.cordon.internal pattern but one
 * that is written for wards, or for every depth. */
#define WARD_SUFFIX ".mcp"

/* Refuses a delegate that has too many, or is too far from a person. */
must_check bool wards_check_room(const struct principal *who, struct error *err);

/* The names of a delegate's, oldest first, without its couriers. */
void wards_list(const struct principal *who, struct strv *ret);

bool ward_is_courier(const char *name);

/* Has all of them looked at, in the loop's next turn. */
void wards_stir(void);
