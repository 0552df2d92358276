/* Becoming the one node of a state directory, and owing nothing to whoever started it. */
#pragma once

#include "base/dirs.h"

enum daemon_role {
    DAEMON_NODE,       /* in a new process, which holds the lock until it exits */
    DAEMON_NOT_NEEDED, /* another is listening */
    DAEMON_FAILED,
};

must_check enum daemon_role daemon_enter(const struct dirs *dirs, struct error *err);

/* A socket called `name` in the open directory `dir`. Both fail with errno. */
must_check int daemon_listen(int dir, const char *name);
must_check int daemon_connect(int dir, const char *name);
