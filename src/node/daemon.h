/* Becoming the one node of a state directory, and owing nothing to whoever started it. */
#pragma once

#include "base/dirs.h"

enum daemon_role {
    DAEMON_NODE,       /* perhaps in a new process; it holds the lock until it exits */
    DAEMON_NOT_NEEDED, /* another is listening */
    DAEMON_FAILED,
};

/* In the `foreground` it takes over from a node that runs, and keeps standard error. */
must_check enum daemon_role daemon_enter(const struct dirs *dirs, bool foreground,
                                         struct error *err);

/* Whether it is in the foreground, where a service manager decides when it runs. */
bool daemon_is_service(void);

/* Whether the installed cordond is no longer the one that it started from. */
bool daemon_was_upgraded(void);

/* Gives this process the variables by which a `cordon` finds the node's files. */
void daemon_recall_environment(void);

/* A socket called `name` in the open directory `dir`. Both fail with errno. */
must_check int daemon_listen(int dir, const char *name);
must_check int daemon_connect(int dir, const char *name);
