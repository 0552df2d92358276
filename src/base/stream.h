/* The frames between a client and one process in a sandbox, after the node has handed a request
 * for `Upgrade: cordon-stream` to the supervisor. See docs/api.md. */
#pragma once

#define STREAM_PROTOCOL "cordon-stream"
#define STREAM_ACCEPTED                                                                            \
    "HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: " STREAM_PROTOCOL         \
    "\r\n\r\n"

enum {
    STREAM_INPUT_WINDOW = 256 << 10, /* bytes of input that a client may have unacknowledged */
    STREAM_LOG_VERSION = 1,
};

enum stream_frame {
    /* From the client */
    STREAM_INPUT = 1,        /* bytes for standard input, or for the terminal if that is it */
    STREAM_INPUT_END = 2,    /* closes a pipe; types the end-of-file character on a terminal */
    STREAM_RESIZE = 3,       /* u32 rows, u32 columns */
    STREAM_SIGNAL = 4,       /* u32 signal, u32 whether for the whole process group */
    STREAM_CLOSE_OUTPUT = 5, /* u32 STREAM_STDOUT or STREAM_STDERR: its reader has left */
    STREAM_DETACH = 6,       /* leaving on purpose: keep standard input open */
    STREAM_KEYS = 7,         /* bytes for the terminal, after STREAM_KEYS_WANTED */

    /* From the supervisor */
    STREAM_STARTED = 16,     /* JSON {name, id, terminal: bool, notices: [text], review: bool}; the
                                first frame, apart from a setup's STREAM_STDERR and STREAM_PENDING */
    STREAM_STDOUT = 17,      /* bytes */
    STREAM_STDERR = 18,      /* bytes */
    STREAM_TERMINAL = 19,    /* bytes that the process wrote to its terminal */
    STREAM_INPUT_ACK = 20,   /* u32 bytes of input passed on */
    STREAM_STOPPED = 21,     /* the process was stopped; send SIGCONT to its group to go on */
    STREAM_EXIT = 22,        /* JSON {code, reason, unread, refusals, error}; the last frame, and
                                the only one if the process never started */
    STREAM_KEYS_WANTED = 23, /* its input is not its terminal, but it is asking there */
    STREAM_PENDING = 24,     /* JSON {pending, full_screen, state, summary}: how many asks wait,
                                whether its terminal is raw, and the ask that changed, if any */

    STREAM_LOG_HEADER = 32, /* u32 STREAM_LOG_VERSION; opens each file of kept output */
};
