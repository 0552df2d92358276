/* Watching what is stored of each running sandbox's policy, to stop it when that changes. */
#pragma once

#include "node/box.h"

/* For a sandbox that has been launched or taken back. Its watch starts a little later. */
void drift_expect(struct node *node);
void drift_forget(struct box *box);

/* Gives the supervisor the file, to look after if this node goes. A revision takes it away. */
void drift_hand_over(struct box *box);
