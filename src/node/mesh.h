/* Telling stations of each other, so that their sandboxes' calls need no node: see fleet/mesh. */
#pragma once

#include "node/box.h"

/* Whether it has a station that may have calls to make or to take, and so needs an SVID. */
bool mesh_includes(const struct box *box);

/* Whether the caller's station can reach the callee's. If not, they need a wire. */
bool mesh_joins(const struct box *caller, const struct box *callee);

/* Tells its station of all the others, and theirs of it. */
void mesh_introduce(const struct box *box);
void mesh_withdraw(const struct box *box);

/* `delivery` is what verifier_load takes. */
void mesh_send_identity(const struct box *box, struct cursor delivery);
