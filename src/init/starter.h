/* A child of init that confines itself, waits to be told what to run, and becomes that. */
#pragma once

#include "init/init.h"

enum starter_frame {
    STARTER_CONFINED, /* to init: the seccomp listener */
    STARTER_RUN,      /* from init: struct spawn; the three standard streams, its gate */
    STARTER_FAILED,   /* to init: u32 exit status, error */
};
/* If the wire closes without STARTER_FAILED, the program is running. */

__attribute__((noreturn)) void starter_main(const struct init *init, int fd);

/* A status from wait(2), as a shell would report it. */
uint32_t exit_status(int status);
