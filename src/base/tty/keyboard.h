/* Which of the bytes from a terminal are keys. A workload chooses how keys are spelt (plain,
 * xterm's modifyOtherKeys or the kitty protocol), and can make the terminal send pastes, mouse
 * events and answers in between. */
#pragma once

#include "base/buf.h"
#include "base/tty/sequence.h"

enum {
    KEY_PREFIX = ']' & 0x1f,
    KEY_ESCAPE = 0x1b,
    KEY_UP = 0x80,
    KEY_DOWN,
    KEY_OTHER,
    KEYBOARD_MAX_HELD = 64, /* bytes that keyboard_filter may keep back */
};

struct stroke {
    enum {
        STROKE_UNFINISHED,
        STROKE_KEY,
        STROKE_RELEASE,
        STROKE_POSITION, /* the answer to CSI 6 n */
        STROKE_NOISE,    /* any other answer, a paste, the mouse, a modifier by itself */
    } kind;
    unsigned key; /* ASCII, with Ctrl and Shift applied; or one of the above */
    bool repeated;
    unsigned row, column;
};

/* Zero-initialized is ready. */
struct keyboard {
    struct sequence sequence;
    int64_t last_ms;
    bool pasting, shifted;
    unsigned mouse_bytes;
    uint32_t hidden; /* keys, by their low five bits, whose release is to be hidden too */

    char held[KEYBOARD_MAX_HELD]; /* the prefix as it was spelt, until the next key */
    size_t held_len;
};

/* Call with each read. A pause ends a sequence: Esc and then `P` are two keys. */
void keyboard_note_time(struct keyboard *keyboard, int64_t now_ms);
struct stroke keyboard_feed(struct keyboard *keyboard, char byte);

/* The workload has not seen this key go down. */
void keyboard_hide(struct keyboard *keyboard, unsigned key);

/* Appends one read to `passed`, up to the prefix followed by one of `commands`. Gives that command,
 * and drops both and whatever follows; or else 0. */
char keyboard_filter(struct keyboard *keyboard, struct cursor typed, const char *commands,
                     struct buf *passed);

/* Passes on a prefix that is being kept back. */
void keyboard_let_go(struct keyboard *keyboard, struct buf *passed);
