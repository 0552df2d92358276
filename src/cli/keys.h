/* The keyboard, for a process that asks at its terminal while its standard input is redirected. */
#pragma once

#include "base/wire.h"

/* Call before each wait, once the process has asked. Makes `terminal` raw and gives it, to wait
 * for, if it is ours to read; and else -1. */
int keys_prepare(int terminal);

/* Reads once and queues the frame. False if the terminal has gone. */
must_check bool keys_relay(int terminal, struct wire *wire);
