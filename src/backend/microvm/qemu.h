/* QEMU's command line. */
#pragma once

#include "backend/microvm/machine.h"

/* Connected sockets, which it is to inherit. */
struct qemu_sockets {
    int console, stream, live_share, cached_share;
};

void qemu_arguments(const struct machine *machine, const struct qemu_sockets *sockets,
                    struct strv *ret);
