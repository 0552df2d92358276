/* What a supervisor must know of a process's terminal. Whoever holds the terminal finds it out. */
#pragma once

#include <stdint.h>

#include "base/scope.h"

enum {
    TERMINAL_PROMPT_PAUSE_US = 50000, /* after output, before terminal_is_asking */
};

struct terminal_modes {
    uint32_t raw;
    uint32_t end_of_file; /* that character */
};

must_check bool terminal_read_modes(int master, struct terminal_modes *ret);

/* Whether a process whose input is not its terminal wants keys there. `peek`: END_TERMINAL_PEEK. */
bool terminal_is_asking(int peek);

void terminal_resize(int master, uint32_t rows, uint32_t columns);
