/* --help, and what to say of a command that does not exist. */
#pragma once

#include "cli/catalog.h"

/* Both give the exit status. `group` is NULL for all commands. */
int help_list(const char *group);
int help_describe(const struct command *command);

/* `group` and `typed` may be NULL. */
void help_no_such_command(const char *group, const char *typed, struct error *ret);
