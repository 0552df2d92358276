/* A sandbox's pending asks and latest refusals, on the terminal that its workload is using. */
#pragma once

#include "base/tty/display.h"
#include "base/tty/keyboard.h"

struct panel_terminal {
    int in, out; /* raw, and with nothing of the workload's still to be written */
    int signals; /* the panel closes when this is readable, and leaves it so */
    const struct display *screen;
    struct keyboard *keyboard;
};

/* Returns when it has been closed and the screen is given back. Nothing is relayed meanwhile. */
void panel_run(const char *sandbox, const struct panel_terminal *terminal);
