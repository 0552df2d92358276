/* The processes that the supervisor asked for, and the reaping of all others. */
#pragma once

#include "init/init.h"
#include "init/streams.h"

struct process {
    LIST_ENTRY(process) entry;
    uint32_t id;
    pid_t pid;
    bool terminal, failed;
    struct wire starter; /* closed once the program runs */
    struct streams streams;
};

/* Makes init->spare, so that the next process starts sooner. */
must_check bool process_prepare(struct init *init, struct error *err);
void process_drop_spare(struct init *init);

/* `spawn` and `fds` are as INIT_SPAWN has them. The supervisor hears how it went. */
void process_spawn(struct init *init, uint32_t id, struct cursor spawn, int fds[SPAWN_MAX_FDS]);

/* Reads what its starter has said. */
void process_hear(struct init *init, struct process *process);

void process_signal(const struct init *init, uint32_t id, int signal, bool group);
void process_reap(struct init *init);
