/* Stopping a thread with ptrace(2). No signal but SIGKILL ends such a stop, and no parent hears of
 * it. Init is a tracer only from seizing a thread until letting it go at its next stop. */
#pragma once

#include "init/init.h"

/* Gives 0, also for a thread that init traces already; -EAGAIN if another of its threads is in
 * execve(2); -EPERM if it has another tracer, or runs a file that init may not read; or -ESRCH.
 * From here on, the thread runs no new program without stopping first. */
must_check int tracing_seize(pid_t thread);

/* Makes a seized thread stop before it runs any more of its own code. */
void tracing_interrupt(pid_t thread);

/* Takes a stop that wait(2) reported. False if that is a child's own, and no tracee's. */
bool tracing_on_stop(struct init *init, pid_t thread, int status);

/* Lets a stopped tracee go on with `signal`, or 0, as soon as the sandbox is not frozen. */
void tracing_let_go(struct init *init, pid_t thread, int signal);
