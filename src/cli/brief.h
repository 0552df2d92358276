/* Reads and writes that give up after a moment, on descriptors that block.
 *
 * The standard streams are shared with other processes, so O_NONBLOCK is not ours to set, and
 * poll() does not promise that a call will not block: the pipe may take only part of a write, or a
 * pager may get to the keyboard first. A timer interrupts the call, so that signals are still
 * forwarded. These fail with EAGAIN when nothing could be done. */
#pragma once

#include <sys/types.h>

#include "base/scope.h"

must_check ssize_t brief_read(int fd, void *data, size_t len);
must_check ssize_t brief_write(int fd, const void *data, size_t len);
