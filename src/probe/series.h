/* The sandbox's end of a series: several probes, one after another, each in a process of its own.
 *
 * No probe may be stopped by what an earlier one left behind. So the series ends early unless the
 * files are as they were at the start, and the runner gives the rest a new sandbox. */
#pragma once

#include "base/scope.h"

/* `words` is NAME ARGUMENT... for each probe. A single one is the workload itself. Returns only
 * if the words are wrong. */
void series_perform(char **words);
