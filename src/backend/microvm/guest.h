/* What the driver and cordon-guest, the guest's pid 1, agree on.
 *
 * They talk on the serial console. The guest prints GUEST_READY once the stream's port is open. The
 * driver then sends the time, as a line of milliseconds, and again every few seconds. The first
 * such line also says that the stream is the outpost's. */
#pragma once

#define GUEST_READY "cordon-guest: ready"

/* In the initramfs */
#define GUEST_MODULES "/modules"
#define GUEST_PROGRAMS "/programs"

/* Two file servers offer the same directory, under these tags. The guest caches nothing of the
 * first, and so sees each change of the host's at once. The second is for the system's own files,
 * which every program reads and which seldom change. */
#define SHARE_LIVE "live"
#define SHARE_CACHED "cached"

/* In that directory */
#define SHARE_FILES "files" /* the staged tree */
#define SHARE_PLAN "plan"   /* u32 descriptors that a server may hold; list of the paths to cache */

enum {
    GUEST_ID = 1000,     /* the outpost's user and group, and the file servers' */
    GUEST_OTHER = 65534, /* the owner of what is not theirs: see user_namespaces(7) */
};
