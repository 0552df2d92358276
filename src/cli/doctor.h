/* cordon doctor: see docs/install.md. */
#pragma once

#include "base/error.h"

/* Each check tries one prerequisite, and fails with the error that a launch would give. */
typedef bool check_fn(struct error *err);

/* doctor_install.c */
check_fn check_programs, check_directories, check_launch, check_cpu, check_memory, check_pids;
