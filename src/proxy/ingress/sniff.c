#include "proxy/ingress/sniff.h"

#include <ctype.h>

bool sniff_is_http(struct cursor start)
{
    while (cursor_take(&start, "\r") || cursor_take(&start, "\n")) /* RFC 9112, 2.2 */
        continue;
    struct cursor line = start, method;
    bool whole = cursor_until(&start, '\n', &line);
    if (cursor_empty(&line) || !cursor_until(&line, ' ', &method))
        return false;
    for (size_t i = 0; i < method.len; i++)
        if (!isupper((uint8_t)method.data[i]) && method.data[i] != '-')
            return false;
    /* A long target may still be coming. */
    return memmem(line.data, line.len, " HTTP/", 6) || (!whole && cursor_take(&line, "/"));
}

/* RFC 9113, 3.4: its preface is a SETTINGS frame, on stream 0. */
bool sniff_is_http2_server(struct cursor start)
{
    static const char settings[] = { 4, 0, 0, 0, 0, 0 };
    return start.len >= 9 && start.data[0] == 0 &&
           memcmp(start.data + 3, settings, sizeof settings) == 0;
}

/* Python's servers skip whatever str.split does, which starts at \x1c. TLS starts with \x16. */
static bool starts_no_request(uint8_t byte)
{
    return byte < '\t' || (byte > '\r' && byte < 0x1c);
}

/* CGI and its descendants cannot tell `-` from `_` (RFC 3875, 4.1.18), nor PHP from `.`. */
static char fold(char byte)
{
    return (char)(byte == '\r' ? '\n' : byte == '_' || byte == '.' ? '-' : tolower((uint8_t)byte));
}

bool sniff_watch(struct sniff_watch *watch, struct cursor in)
{
    static const char field[] = "\ncordon-caller", preface[] = "* HTTP/2.0\r\n\r\nSM";
    if (!watch->begun && in.len > 0)
        *watch = (struct sniff_watch){ true, starts_no_request((uint8_t)in.data[0]) };
    for (size_t i = 0; !watch->binary && i < in.len; i++) {
        char byte = in.data[i], folded = fold(byte);
        bool indents = watch->field == 1 && (byte == ' ' || byte == '\t');
        watch->field = folded == field[watch->field] ? watch->field + 1 : folded == '\n' || indents;
        watch->preface = byte == preface[watch->preface] ? watch->preface + 1 : byte == '*';
        if (!field[watch->field] || !preface[watch->preface])
            return false;
    }
    return true;
}
