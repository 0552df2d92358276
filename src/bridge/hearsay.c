#include "bridge/hearsay.h"

#include <limits.h>

#include "sandbox/messages.h"

enum {
    MAX_TEXT = 64 << 10,
    MAX_PROGRAMS = 64,
    MAX_ALIASES = 1 << 16,
    MAX_PORTS = 1 << 20,
};

/* A letter for each field, as `take_field` reads them. */
static const struct form {
    const char *fields;
    uint16_t max_channels;
} forms[] = {
    [INIT_READY] = { "" },
    [INIT_FAILED] = { "css" },
    [INIT_STARTED] = { "uu", PACKET_MAX_CHANNELS },
    [INIT_NOT_STARTED] = { "ubcss" },
    [INIT_STOPPED] = { "u" },
    [INIT_EXITED] = { "ubh" },
    [INIT_USAGE] = { "qqqqq" },
    [INIT_FROZEN] = { "u" },
    [INIT_CONNECT] = { "uuuuupua" },
    [INIT_JOINED] = { "u", 1 },
    [INIT_DIALLED] = { "u", 1 },
    [INIT_PORTS] = { "P" },
    [INIT_REFUSED] = { "assss" },
    [INIT_EXEC] = { "uausssC" },
    [INIT_EXEC_GONE] = { "u" },
    [INIT_TERMINAL] = { "ubbb" },
    [INIT_PINNED] = { "bs" },
};
_Static_assert(sizeof(struct usage) == 5 * sizeof(uint64_t), "the form of INIT_USAGE");

static bool take_number(struct cursor *in, uint32_t max)
{
    uint32_t number;
    return cursor_u32(in, &number) && number <= max;
}

static bool take_text(struct cursor *in, size_t max)
{
    const char *text;
    return cursor_string(in, &text) && strlen(text) <= max;
}

static bool take_code(struct cursor *in)
{
    const char *code;
    return cursor_string(in, &code) && code[0] && strlen(code) < sizeof((struct error){ 0 }).code &&
           !code[strspn(code, "abcdefghijklmnopqrstuvwxyz_")];
}

static bool take_actor(struct cursor *in)
{
    uint32_t count;
    if (!take_number(in, UINT32_MAX) || !cursor_u32(in, &count) || count > MAX_PROGRAMS)
        return false;
    while (count > 0 && take_text(in, PATH_MAX))
        count--;
    return count == 0;
}

/* Arguments, and then aliases. */
static bool take_command(struct cursor *in)
{
    uint32_t count;
    const char *argument;
    if (!cursor_u32(in, &count) || count == 0)
        return false;
    for (uint32_t i = 0; i < count; i++)
        if (!cursor_string(in, &argument))
            return false;
    for (size_t aliases = 0; !cursor_empty(in); aliases++)
        if (aliases == MAX_ALIASES || !take_text(in, SIZE_MAX) || !take_number(in, INT32_MAX))
            return false;
    return true;
}

static bool take_ports(struct cursor *in)
{
    for (size_t count = 0; !cursor_empty(in); count++)
        if (count == MAX_PORTS || !take_number(in, UINT16_MAX))
            return false;
    return true;
}

static bool take_field(struct cursor *in, char field)
{
    uint64_t amount;
    switch (field) {
    case 'u':
        return take_number(in, UINT32_MAX);
    case 'b':
        return take_number(in, UINT8_MAX);
    case 'p':
        return take_number(in, UINT16_MAX);
    case 'h': /* only a setup's exit has it */
        return cursor_empty(in) || take_number(in, 1);
    case 'q': /* JSON has no larger integers */
        return cursor_copy(in, &amount, sizeof amount) && amount <= INT64_MAX;
    case 's':
        return take_text(in, MAX_TEXT);
    case 'c':
        return take_code(in);
    case 'a':
        return take_actor(in);
    case 'C':
        return take_command(in);
    default:
        return take_ports(in);
    }
}

bool hearsay_is_well_formed(const struct packet *packet)
{
    size_t type = (size_t)packet->type - PACKET_INIT;
    if (type >= ARRAY_LEN(forms) || !forms[type].fields || packet->count > forms[type].max_channels)
        return false;
    struct cursor in = packet->body;
    for (const char *field = forms[type].fields; *field; field++)
        if (!take_field(&in, *field))
            return false;
    return cursor_empty(&in);
}

uint32_t hearsay_ends_of(const struct spawn_settings *settings)
{
    static const enum spawn_end pipes[] = { END_INPUT, END_STDOUT, END_STDERR };
    uint32_t ends = spawn_has_terminal(settings) ? 1U << END_TERMINAL : 0;
    for (size_t i = 0; i < ARRAY_LEN(pipes); i++)
        if (settings->streams[i] == STDIO_PIPE)
            ends |= 1U << pipes[i];
    return ends;
}
