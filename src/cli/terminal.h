/* The caller's terminal. Raw mode is only ever set on standard input. */
#pragma once

#include <termios.h>

#include "base/json.h"

/* Also true of a terminal that is not our controlling one, where there is no job control. */
bool terminal_in_foreground(int fd);

/* Whether a workload's output to `fd` must pass base/tty/filter.h. */
bool terminal_needs_filter(int fd);

struct terminal_size {
    uint32_t rows, columns;
};

/* 24 by 80 if `fd` is no terminal. */
struct terminal_size terminal_size(int fd);

/* `stdio.terminal` of a request. Unless `interactive`, our own terminal goes on echoing and
 * processing output, so the sandbox's is told not to do that a second time. */
must_check json_t *terminal_describe(int fd, bool interactive, bool is_input);

/* Keeps what was typed ahead. The modes come back even if a signal kills us. */
void terminal_make_raw(int fd, bool keep_output);
void terminal_restore(void);
bool terminal_is_raw(void);

/* After a stop that we did not see coming, when the shell may have changed modes and owner. */
void terminal_reassert(void);
