#include "base/tty/keyboard.h"

#include <ctype.h>

enum {
    PAUSE_MS = 100,
    PASTE_PAUSE_MS = 2000,
    PASTE_BEGIN = 200,
    PASTE_END = 201,
    OTHER_KEYS = 27, /* CSI 27 ; modifiers ; key ~ */

    /* Both protocols add one to these. */
    SHIFT = 1,
    CONTROL = 4,
    LOCKS = 64 | 128,

    /* The kitty protocol: CSI key ; modifiers : event u */
    EVENT_REPEAT = 2,
    EVENT_RELEASE = 3,
    FIRST_MODIFIER_KEY = 57441,
    LAST_MODIFIER_KEY = 57454,
};

static const struct stroke noise = { STROKE_NOISE };

void keyboard_note_time(struct keyboard *keyboard, int64_t now_ms)
{
    if (now_ms - keyboard->last_ms > (keyboard->pasting ? PASTE_PAUSE_MS : PAUSE_MS)) {
        keyboard->sequence.in = IN_NOTHING;
        keyboard->pasting = keyboard->shifted = false;
        keyboard->mouse_bytes = 0;
    }
    keyboard->last_ms = now_ms;
}

static unsigned modify(unsigned key, unsigned parameter)
{
    unsigned modifiers = (parameter ? parameter - 1 : 0) & ~(unsigned)LOCKS;
    if (key >= KEY_UP || (modifiers && modifiers != SHIFT && modifiers != CONTROL))
        return KEY_OTHER;
    if (modifiers == CONTROL)
        return key >= '@' ? key & 0x1f : KEY_OTHER;
    return modifiers == SHIFT ? (unsigned)toupper((int)key) : key;
}

static unsigned arrow(char final)
{
    return final == 'A' ? KEY_UP : final == 'B' ? KEY_DOWN : KEY_OTHER;
}

static struct stroke read_control(struct keyboard *keyboard)
{
    struct control control = sequence_control(&keyboard->sequence);
    unsigned first = control.parameters[0].value, second = control.parameters[1].value;
    unsigned event = control.parameters[1].sub;
    if (control.marker || !control.final)
        return noise;
    if (control.final == '~' && (first == PASTE_BEGIN || first == PASTE_END)) {
        keyboard->pasting = first == PASTE_BEGIN;
        return noise;
    }
    if (keyboard->pasting)
        return noise;
    if (control.final == 'R' && control.count == 2)
        return (struct stroke){ STROKE_POSITION, .row = first, .column = second };
    if (control.final == 'M' && control.count == 1) /* the oldest mouse report: any three bytes */
        keyboard->mouse_bytes = 3;
    if (!strchr("u~ABCDFHPQSZ", control.final) ||
        (control.final == 'u' && first >= FIRST_MODIFIER_KEY && first <= LAST_MODIFIER_KEY))
        return noise;

    unsigned key = arrow(control.final);
    if (control.final == 'u')
        key = modify(first, second);
    else if (control.final == '~' && first == OTHER_KEYS)
        key = modify(control.parameters[2].value, second);
    return (struct stroke){ event == EVENT_RELEASE ? STROKE_RELEASE : STROKE_KEY, key,
                            event == EVENT_REPEAT };
}

struct stroke keyboard_feed(struct keyboard *keyboard, char byte)
{
    if (keyboard->mouse_bytes > 0) {
        keyboard->mouse_bytes--;
        return noise;
    }
    if (keyboard->shifted) {
        keyboard->shifted = false;
        return (struct stroke){ STROKE_KEY, arrow(byte) };
    }
    enum sequence_kind kind = sequence_feed(&keyboard->sequence, byte);
    if (kind == SEQUENCE_CONTROL)
        return read_control(keyboard);
    if (kind == SEQUENCE_UNFINISHED)
        return (struct stroke){ STROKE_UNFINISHED };
    if (kind == SEQUENCE_OTHER || keyboard->pasting)
        return noise;
    if (kind == SEQUENCE_ESCAPE && byte == 'O') { /* SS3: one more byte names the key */
        keyboard->shifted = true;
        return (struct stroke){ STROKE_UNFINISHED };
    }
    bool plain = kind == SEQUENCE_CHARACTER && (uint8_t)byte < KEY_UP;
    return (struct stroke){ STROKE_KEY, plain ? (uint8_t)byte : KEY_OTHER };
}

/* Ctrl may be let go first, and a release then names the bare key. */
static uint32_t bit_of(unsigned key)
{
    return key < KEY_UP ? UINT32_C(1) << (key & 0x1f) : 0;
}

void keyboard_hide(struct keyboard *keyboard, unsigned key)
{
    keyboard->hidden |= bit_of(key);
}

void keyboard_let_go(struct keyboard *keyboard, struct buf *passed)
{
    buf_add(passed, keyboard->held, keyboard->held_len);
    keyboard->held_len = 0;
}

static char take_key(struct keyboard *keyboard, unsigned key, struct cursor spelling,
                     const char *commands, struct buf *passed)
{
    if (keyboard->held_len > 0 && key > 0 && key < KEY_UP && strchr(commands, (int)key)) {
        keyboard->held_len = 0;
        keyboard_hide(keyboard, key);
        return (char)key;
    }
    keyboard_let_go(keyboard, passed);
    if (key == KEY_PREFIX && commands[0] && spelling.len <= sizeof keyboard->held) {
        memcpy(keyboard->held, spelling.data, spelling.len);
        keyboard->held_len = spelling.len;
        keyboard_hide(keyboard, key);
    } else {
        keyboard->hidden &= ~bit_of(key);
        buf_add(passed, spelling.data, spelling.len);
    }
    return 0;
}

/* What is unfinished at the end of a read is passed on, since Esc must not wait. If it turns out to
 * be the start of a key, the workload has that key. */
char keyboard_filter(struct keyboard *keyboard, struct cursor typed, const char *commands,
                     struct buf *passed)
{
    bool torn = keyboard->sequence.in != IN_NOTHING;
    for (size_t len = 1; len <= typed.len; len++) {
        struct stroke stroke = keyboard_feed(keyboard, typed.data[len - 1]);
        struct cursor spelling;
        if (stroke.kind == STROKE_UNFINISHED || !cursor_slice(&typed, len, &spelling))
            continue;
        char command = 0;
        if (stroke.kind == STROKE_KEY)
            command = take_key(keyboard, torn ? KEY_OTHER : stroke.key, spelling, commands, passed);
        else if (torn || stroke.kind != STROKE_RELEASE || !(keyboard->hidden & bit_of(stroke.key)))
            buf_add(passed, spelling.data, spelling.len);
        if (command)
            return command;
        torn = false;
        len = 0;
    }
    if (typed.len > 0)
        keyboard_let_go(keyboard, passed);
    buf_add(passed, typed.data, typed.len);
    return 0;
}
