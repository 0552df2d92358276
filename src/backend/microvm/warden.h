/* The first process of the namespaces that QEMU and its file servers run in, which have no network.
 * It exits when one of them does, and the kernel then kills the rest. So it stands for them all. */
#pragma once

#include "backend/microvm/machine.h"

/* Starts the guest in the jail at `root`, with standard input as its stream. They all write their
 * complaints to the socket `console`, and end when its other end is closed. Gives the warden's
 * name, for driver/objects.h. */
must_check json_t *warden_start(const struct machine *machine, const char *root, int console,
                                struct error *err);
