#include "cli/keys.h"

#include "base/stream.h"
#include "cli/brief.h"
#include "cli/terminal.h"

/* Another command of our job may be asking for a password, which is not for the sandbox. */
static bool is_free(int terminal)
{
    struct termios modes;
    return terminal_in_foreground(terminal) && tcgetattr(terminal, &modes) == 0 &&
           (modes.c_lflag & ICANON) && (modes.c_lflag & ECHO);
}

int keys_prepare(int terminal)
{
    if (!terminal_is_raw() && is_free(terminal))
        terminal_make_raw(terminal, true);
    return terminal_is_raw() ? terminal : -1;
}

bool keys_relay(int terminal, struct wire *wire)
{
    char keys[1024];
    ssize_t got = brief_read(terminal, keys, sizeof keys);
    if (got > 0)
        wire_queue(wire, STREAM_KEYS, (struct cursor){ keys, (size_t)got }, NULL, 0);
    return got > 0 || (got < 0 && errno == EAGAIN);
}
