/* Command rules, inside the wall. Nothing is decided on the notification of an execve(2), whose
 * arguments can still change. Init becomes the caller's tracer, lets the call go on, and has the
 * new program judged at the stop before its first instruction. */
#pragma once

#include "init/call.h"

/* INIT_COMMANDS. False unless the sandbox was built to watch execs. */
must_check bool execs_set_programs(struct init *init, struct cursor body);

/* A process is about to be started; `spawn` is as INIT_SPAWN has it. */
void execs_on_spawn(struct init *init, struct cursor spawn);

/* execve(2), as execveat. */
long execs_begin(struct call *call);

/* A tracee is at its exec stop. It is let go, sooner or later. */
void execs_judge(struct init *init, pid_t pid);

/* INIT_EXEC_VERDICT */
must_check bool execs_verdict(struct init *init, uint32_t id, struct cursor body);

void execs_on_death(struct init *init, pid_t pid);

/* Lets a signal end a process that waits for a person. Gives the milliseconds until it should be
 * called again, or -1. */
int execs_advance(struct init *init);
