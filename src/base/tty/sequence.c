#include "base/tty/sequence.h"

#include <sys/param.h>

enum {
    BEL = 0x07,
    MAX_PARAMETER = 0x110000, /* a key's code point is one */
};

static enum sequence_kind finish(struct sequence *sequence, enum sequence_kind kind)
{
    sequence->in = IN_NOTHING;
    return sequence->len < SEQUENCE_KEPT ? kind : SEQUENCE_OTHER;
}

static enum sequence_kind begin(struct sequence *sequence, uint8_t byte)
{
    sequence->text[0] = (char)byte;
    sequence->len = 1;
    sequence->missing = byte < 0xc2 || byte > 0xf4 ? 0 : byte < 0xe0 ? 1 : byte < 0xf0 ? 2 : 3;
    sequence->in = byte == ESC ? IN_ESCAPE : sequence->missing ? IN_CHARACTER : IN_NOTHING;
    return sequence->in == IN_NOTHING ? SEQUENCE_CHARACTER : SEQUENCE_UNFINISHED;
}

static enum sequence_kind go_on_escape(struct sequence *sequence, uint8_t byte)
{
    if (sequence->len == 2 && byte == '[')
        sequence->in = IN_CONTROL;
    else if (sequence->len == 2 && byte && strchr("]PX^_", byte))
        sequence->in = IN_STRING;
    else if (byte >= '0')
        return finish(sequence, SEQUENCE_ESCAPE);
    return SEQUENCE_UNFINISHED;
}

enum sequence_kind sequence_feed(struct sequence *sequence, char next)
{
    uint8_t byte = (uint8_t)next;
    if (sequence->in == IN_STRING_END && byte != '\\')
        begin(sequence, ESC); /* the string was cut short by another sequence */
    if (sequence->in == IN_NOTHING || (byte == ESC && sequence->in != IN_STRING) ||
        (sequence->in == IN_CHARACTER && (byte & 0xc0) != 0x80))
        return begin(sequence, byte);
    if (sequence->len < SEQUENCE_KEPT)
        sequence->text[sequence->len++] = next;
    if (byte == CAN || byte == SUB)
        return finish(sequence, SEQUENCE_OTHER);
    switch (sequence->in) {
    case IN_CHARACTER:
        return --sequence->missing ? SEQUENCE_UNFINISHED : finish(sequence, SEQUENCE_CHARACTER);
    case IN_ESCAPE:
        return go_on_escape(sequence, byte);
    case IN_CONTROL:
        return byte >= '@' && byte <= '~' ? finish(sequence, SEQUENCE_CONTROL)
                                          : SEQUENCE_UNFINISHED;
    case IN_STRING:
        if (byte == BEL && sequence->text[1] == ']') /* xterm's other end for an OSC */
            return finish(sequence, SEQUENCE_OTHER);
        sequence->in = byte == ESC ? IN_STRING_END : IN_STRING;
        return SEQUENCE_UNFINISHED;
    default:
        return finish(sequence, SEQUENCE_OTHER);
    }
}

struct control sequence_control(const struct sequence *sequence)
{
    struct control control = { .count = 1 };
    const char *at = sequence->text + 2, *final = sequence->text + sequence->len - 1;
    if (*at >= '<' && *at <= '?')
        control.marker = *at++;
    unsigned ignored = 0, *number = &control.parameters[0].value;
    for (; at < final; at++) {
        __typeof__(&control.parameters[0]) last = &control.parameters[control.count - 1];
        if (*at >= '0' && *at <= '9')
            *number = MIN(*number * 10 + (unsigned)(*at - '0'), MAX_PARAMETER);
        else if (*at == ':')
            number = number == &last->value ? &last->sub : &ignored;
        else if (*at == ';' && control.count < ARRAY_LEN(control.parameters))
            number = &control.parameters[control.count++].value;
        else
            return control;
    }
    control.final = *final;
    return control;
}
