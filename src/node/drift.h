/* Watching what is stored of each running sandbox's policy, to stop it when that changes: its
 * policy.json, and its record, last receipt and recipe in the store. It is drift too if the
 * supervisor enforces another policy than that receipt names, or if anything but the node writes to
 * its control.sock. */
#pragma once

#include "node/box.h"

/* For a sandbox that has been launched or taken back. Its watch starts a little later. */
void drift_expect(struct node *node);
void drift_forget(struct box *box);

/* Gives the supervisor the file, to look after if this node goes. A revision takes it away. */
void drift_hand_over(struct box *box);
