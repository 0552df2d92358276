/* The caller's standard input, relayed as frames. */
#pragma once

#include "base/tty/keyboard.h"
#include "base/wire.h"
#include "cli/plan.h"

struct input {
    struct wire *wire;
    int fd; /* borrowed */
    enum input_kind kind;
    bool interactive;           /* raw whenever we are in the foreground */
    bool to_terminal;           /* the process reads a terminal, which outlives an end of file */
    bool in_pipeline;           /* other commands of our job may want the terminal */
    bool can_detach, has_panel; /* which keys may follow Ctrl-] */

    bool ended, detached, wants_panel;
    struct keyboard keyboard;
    bool yielding;    /* the terminal has input, but it is someone else's to read */
    bool interrupted; /* the last key was Ctrl-C, and a raw terminal passed it on */
    size_t unacknowledged;
    int failure; /* the errno with which a file was cut short */
};

/* Makes the terminal raw, if it is ours alone and we are in the foreground. */
void input_claim_terminal(struct input *input);

/* Call before each wait. Gives the descriptor to wait for, or -1, and sets *timeout_ms if there
 * is something to look at again that no event announces. */
int input_prepare(struct input *input, int *timeout_ms);

/* Reads once and queues the frames. */
void input_relay(struct input *input, bool hung_up);

/* Moves a file's offset back to the first byte that the process did not read. */
void input_put_back(const struct input *input, size_t unread);
