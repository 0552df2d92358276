/* The freeze for a hold. Every thread of the workload is put into a tracing stop, which needs no
 * cgroup, ignores SIGCONT and is invisible to job control. */
#pragma once

#include "init/init.h"

/* The supervisor gets INIT_FROZEN with `id` once it is so, unless a later request comes first. */
void freeze_set(struct init *init, uint32_t id, bool frozen);

/* Keeps a tracee stopped until the release, and then delivers `signal`. */
void freeze_keep(struct init *init, pid_t thread, int signal);

/* The thread that was kept under this number is gone. */
void freeze_forget(struct init *init, pid_t thread);

/* A thread has stopped or died, which can bring a new one to light or set a debugger's free. */
void freeze_on_change(struct init *init);

/* Does what is due. Gives the milliseconds until there is more, or -1. */
int freeze_advance(struct init *init);
