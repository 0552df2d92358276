/* The part of the wall that each process tree carries with it. */
#pragma once

#include "init/init.h"

/* Confines the calling process for good. Gives its seccomp listener, or -1. */
must_check int confine_workload(const struct init *init, struct error *err);
