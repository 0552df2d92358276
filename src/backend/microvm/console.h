/* The driver's end of the guest's serial console (see guest.h), on which QEMU and the file servers
 * complain too. None of them is trusted: what they say is escaped and bounded, and goes to
 * the log. */
#pragma once

#include "base/buf.h"
#include "base/error.h"

struct console {
    int fd;
    const char *id;    /* of the sandbox */
    struct buf unread; /* less than a line */
    size_t logged;
    char first_words[512]; /* which say why, if the guest does not start */
    bool ready;
};

/* Both also return when the node closes the stream, which is standard input. */
must_check bool console_await_guest(struct console *console, struct error *err);
void console_attend(struct console *console); /* until the guest has gone */

void console_close(struct console *console);
