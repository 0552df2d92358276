/* Room that is set aside on the state's disk, so that a workload which fills the disk does not stop
 * the other sandboxes by way of their records.
 *
 * It is a nameless file that the node and its supervisors share, and that goes when they have gone.
 * Whoever finds the disk full cuts a slice off it and uses that at once, since the workload may
 * still be writing. So that nobody uses it up, the node leaves half of it to the audit logs, and a
 * log takes at most an eighth. A process has one reserve or none, and with none all this does
 * nothing. */
#pragma once

#include "base/scope.h"

must_check int reserve_share(void); /* a descriptor for reserve_adopt, or -1 */
void reserve_adopt(int fd);         /* in place of any that it has */

/* For the node */

/* Makes it, empty. Some file systems, such as NFS, have no nameless files. */
void reserve_open(const char *state_dir);

/* Grows it by a step if it is short and the disk has ample room. True if it did. */
bool reserve_refill(void);

/* Call before a few small writes. True if the disk is so full that they need the reserve. */
bool reserve_make_room(void);

/* For a supervisor */

/* Call with the errno of a write to the end of `log`. True if that failed for want of room, and the
 * file now has some that nobody else can take. */
must_check bool reserve_extend(int log);
