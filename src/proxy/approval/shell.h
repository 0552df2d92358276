/* The simple commands of a shell's line (POSIX.1-2017, XCU 2.2, 2.3 and 2.9), as far as they can be
 * told without running it. This is advice for a hook: the sandbox judges what is
 * really executed. */
#pragma once

#include "base/json.h"

enum {
    SHELL_MAX_COMMANDS = 256,
};

/* Gives [{argv, exact}]. `exact` is false if a word will be expanded, or the directory may have
 * changed. Reading stops before a substitution, a here-document or a parenthesis. `line`
 * is UTF-8. */
must_check json_t *shell_commands(const char *line);
