/* A process's standard streams. They are the sandbox's own pipes and terminal, never the caller's
 * files, sockets or terminal, which would be ways out. */
#pragma once

#include "sandbox/spawn.h"

struct streams {
    int inside[3];
    int outside[END_COUNT]; /* -1 where there is none */
};

/* `passed` is standard input if the settings say so. Fails with errno; streams_close either way. */
must_check bool streams_open(const struct spawn_settings *settings, int passed,
                             struct streams *ret);
void streams_close(struct streams *streams);
