/* The runner behind `cordon doctor --escape`. It knows the sandbox only as a command line. */
#pragma once

#include "base/scope.h"

/* Tries every probe without a sandbox and under `cordon run OPTIONS`, and prints the report. The
 * exit status is 0 if none got out, 1 if one did or could not be judged, and 125 if the suite could
 * not run. With `in_series`, probes share sandboxes where they can: a mark that shows only at a
 * sandbox's end then counts against every probe that could have left it. */
int suite_run(const char *cordon, char **options, bool json, bool in_series);

/* For `cordon driver admit`. The socket brings a driver (node/placement/roster.h), with its
 * `shares_files`. It gets {"probes"}, then a line for each, or {"error"}. */
int suite_admit(int node);
