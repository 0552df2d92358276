/* The bytes to and from a terminal, cut into characters and control sequences (ECMA-48, 5). */
#pragma once

#include "base/cursor.h"

enum {
    CAN = 0x18,
    SUB = 0x1a,
    ESC = 0x1b,
    SEQUENCE_KEPT = 512,
};

enum sequence_kind {
    SEQUENCE_UNFINISHED,
    SEQUENCE_CHARACTER, /* or a control, or a stray byte */
    SEQUENCE_ESCAPE,    /* ESC, intermediates, a final byte */
    SEQUENCE_CONTROL,   /* CSI */
    SEQUENCE_OTHER,     /* a string such as OSC or DCS, or something cancelled or too long */
};

/* Zero-initialized is between two of them. */
struct sequence {
    enum {
        IN_NOTHING,
        IN_CHARACTER,
        IN_ESCAPE,
        IN_CONTROL,
        IN_STRING,
        IN_STRING_END
    } in;
    uint8_t missing; /* bytes of the character */
    size_t len;
    char text[SEQUENCE_KEPT]; /* the start of the present one, or of the one just finished */
};

enum sequence_kind sequence_feed(struct sequence *sequence, char next);

/* A control sequence that was just finished, taken apart. */
struct control {
    char marker; /* one of <=>? or 0 */
    char final;  /* 0 if it has intermediates or is malformed */
    size_t count;
    struct {
        unsigned value, sub; /* 0 if absent; `sub` follows the first colon */
    } parameters[16];
};

struct control sequence_control(const struct sequence *sequence);
