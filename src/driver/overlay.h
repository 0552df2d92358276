/* The layers that the review profile's writes go to: a directory in the sandbox's store for each
 * writable grant.
 *
 *     upper/, work/   overlayfs's, mounted with `userxattr`
 *     base            what the grant held when the layer was made: see overlay_base.h
 *
 * A driver that shares no files has one for the project, which bridge/host/porter_main.c fills.
 * That may outlast its sandbox, so until it is done it holds a FIFO in the store open. */
#pragma once

#include <stdint.h>

#include "base/error.h"

#define OVERLAY_BASE "base"
#define OVERLAY_UPPER "upper"

enum {
    OVERLAY_MAX_DEPTH = 256, /* directories, one within another */
};

/* The layer of the host's directory `grant`, which is made if `store` has none yet. That lists the
 * whole grant, and the node serves nobody else meanwhile. */
must_check char *overlay_layer(const char *store, const char *grant, struct error *err);

/* Waits for the last porter, and takes its place until the descriptor is closed. */
must_check int overlay_begin_delivery(const char *store, struct error *err);

/* A descriptor that turns readable once the porter is done, or -1 if none is at work. */
must_check int overlay_watch_delivery(const char *store);
void overlay_await_delivery(const char *store);

/* Files are stamped by a clock that lags by up to a tick. Once that has caught up, whatever is
 * changed has a later stamp than this, and whatever was there before has not. */
int64_t overlay_dividing_moment(void);

/* Always false: the error for a grant whose writes cannot be kept aside. */
must_check bool overlay_refuse(const char *grant, const char *why, struct error *err);
