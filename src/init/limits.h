/* Init's part in the limits: it puts each process that it starts into the workload's cgroups, and
 * stays out of them itself. init->limits is NULL for a sandbox that has none. */
#pragma once

#include "init/init.h"

/* INIT_CGROUP and INIT_COUNTER. False if the frame makes no sense. */
must_check bool limits_take(struct init *init, struct frame *frame);

/* Before the seal: has later processes see those groups as the root of each hierarchy. */
must_check bool limits_enter_namespace(struct init *init, struct error *err);

must_check bool limits_admit(const struct init *init, pid_t pid, struct error *err);

/* Fills in usage->counters. */
void limits_count(const struct init *init, struct usage *usage);
