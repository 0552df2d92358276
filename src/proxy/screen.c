/* Telling HTTP from other protocols must not stall those: "PING" may be a whole message, or the
 * start of a method. So a first line flows on while it is watched, and is held back from the moment
 * that it shows itself to be HTTP, before any server could act on it. Recognition is lax, to take
 * in whatever a lenient server would; what is recognized is then parsed strictly.
 *
 * After an upgrade or CONNECT the watch starts again. If the server declined, the next request is
 * judged like any other, and so responses need not be followed. */
#include "proxy/screen.h"

#include <string.h>

#include "base/text.h"
#include "credential/rewrite.h"
#include "http/target.h"

enum {
    MAX_SHOWN_NAME = 100,
};

void screen_free(struct screen *screen)
{
    buf_free(&screen->held);
    hello_free(&screen->hello);
}

static void release(struct screen *screen, struct buf *out)
{
    if (screen->held.len > screen->released)
        buf_add(out, screen->held.data + screen->released, screen->held.len - screen->released);
    screen->released = screen->held.len;
}

static void release_and_enter(struct screen *screen, enum screen_state state, struct buf *out)
{
    release(screen, out);
    screen_free(screen);
    screen->released = 0;
    memset(&screen->line, 0, sizeof screen->line);
    screen->state = state;
    if (state == SCREEN_OPEN)
        screen->unseen = UINT64_MAX;
}

static void move_bytes(struct cursor *in, uint64_t most, struct buf *to)
{
    struct cursor part;
    if (cursor_slice(in, most < in->len ? most : in->len, &part))
        buf_add(to, part.data, part.len);
}

/* Whether that completed a line. */
static bool hold_line(struct screen *screen, struct cursor *in)
{
    const char *end = memchr(in->data, '\n', in->len);
    move_bytes(in, end ? (size_t)(end - in->data) + 1 : in->len, &screen->held);
    return end != NULL;
}

static struct cursor held_bytes(const struct screen *screen)
{
    return buf_view(&screen->held);
}

static bool check_name(const struct screen *screen, const char *where, struct cursor name,
                       struct error *err)
{
    if (cursor_empty(&name) || screen->agrees(screen->context, name))
        return true;
    scoped_buf struct buf shown = { 0 };
    text_escape(&shown, name.data, name.len < MAX_SHOWN_NAME ? name.len : MAX_SHOWN_NAME);
    error_set(err, "host_mismatch", "%s names another host, %s", where, shown.data);
    return fail_hint(err, "Connect to the host that the request is for.");
}

static bool is_blank(char byte)
{
    return byte == ' ' || (byte >= '\t' && byte <= '\r');
}

static void read_start(struct screen *screen, struct cursor *in, struct buf *out)
{
    if (is_blank(in->data[0]))
        move_bytes(in, 1, out);
    else if (hello_plausible((struct cursor){ in->data, 1 }))
        screen->state = SCREEN_HELLO;
    else
        screen->state = SCREEN_FIRST_LINE;
}

static bool line_ends_with(const struct screen *screen, const char *text)
{
    uint64_t recent = screen->line.recent;
    for (size_t i = strlen(text); i > 0; i--, recent >>= 8)
        if ((char)recent != text[i - 1])
            return false;
    return true;
}

/* HTTP/0.9 has no version, but with an absolute target it can still pick a host. */
static enum screen_state watch_byte(struct screen *screen, char byte)
{
    bool blank = is_blank(byte);
    if (byte == '\n' ||
        (screen->line.words == 0 && !blank && http_token_len((struct cursor){ &byte, 1 }) == 0))
        return SCREEN_OPEN;
    screen->line.words += blank && !line_ends_with(screen, " ") && screen->line.words < 2;
    uint8_t folded = blank ? ' ' : (uint8_t)(byte >= 'A' && byte <= 'Z' ? byte | 0x20 : byte);
    screen->line.recent = screen->line.recent << 8 | folded;
    if (line_ends_with(screen, " http/") ||
        (screen->line.words == 1 && line_ends_with(screen, "://") &&
         strncmp(screen->held.data, "GET ", 4) == 0))
        return SCREEN_HEAD;
    return SCREEN_FIRST_LINE;
}

/* A line too long to keep flows on all the same. If it turns out to be HTTP, it is too large. */
static void read_first_line(struct screen *screen, struct cursor *in, struct buf *out)
{
    while (screen->state == SCREEN_FIRST_LINE && !cursor_empty(in)) {
        char byte = in->data[0];
        bool keep = screen->held.len < HTTP_MAX_HEAD;
        if (!keep)
            release(screen, out);
        move_bytes(in, 1, keep ? &screen->held : out);
        screen->state = watch_byte(screen, byte);
    }
    if (screen->state == SCREEN_OPEN)
        release_and_enter(screen, SCREEN_OPEN, out);
    else if (screen->state == SCREEN_FIRST_LINE)
        release(screen, out);
}

static bool read_hello(struct screen *screen, struct cursor *in, struct buf *out, struct error *err)
{
    move_bytes(in, in->len, &screen->held);
    if (hello_plausible(held_bytes(screen))) {
        struct cursor name;
        enum hello_parse result = hello_parse(&screen->hello, held_bytes(screen), &name);
        if (result == HELLO_PARTIAL)
            return true;
        if (result == HELLO_INVALID) {
            error_set(err, "tls_malformed", "the TLS ClientHello is malformed or too large");
            return fail_hint(err, "Start TLS with a ClientHello that names at most one server.");
        }
        if (!check_name(screen, "the TLS server name", name, err))
            return false;
    }
    release_and_enter(screen, SCREEN_OPEN, out);
    return true;
}

/* Clients offer h2c unasked. With the offer blanked, they and the server stay on HTTP/1.1. */
static void decline_h2c(const struct http_head *head)
{
    for (size_t i = 0; i < head->field_count; i++) {
        struct cursor value = head->fields[i].value;
        if (http_text_is(head->fields[i].name, "upgrade") && http_text_is(value, "h2c"))
            memset((char *)value.data, ' ', value.len);
    }
}

static enum screen_state state_after_request(const struct screen *screen)
{
    return screen->may_switch ? SCREEN_START : SCREEN_HEAD;
}

static bool pass_request(struct screen *screen, const struct http_head *head, struct buf *out,
                         struct error *err)
{
    struct http_hosts hosts;
    if (!http_request_hosts(head, &hosts, err) || !check_name(screen, "Host", hosts.field, err) ||
        !check_name(screen, "the request target", hosts.target, err) || !rewrite_screen(head, err))
        return false;
    if (!screen->pass_h2c)
        decline_h2c(head);
    screen->had_request = true;
    screen->may_switch = http_find_field(head, "upgrade") || http_text_is(head->method, "CONNECT");
    screen->unseen = head->content_length;
    screen->chunked = HTTP_CHUNK_SIZE;
    release_and_enter(screen, head->chunked ? SCREEN_CHUNKS : state_after_request(screen), out);
    return true;
}

static bool pass_h2c(struct screen *screen, struct buf *out, struct error *err)
{
    if (!screen->pass_h2c) {
        error_set(err, "h2c_refused",
                  "HTTP/2 without TLS cannot be checked against the host's name");
        return fail_hint(err, "Use TLS or HTTP/1.1, or allow and dial the server's address.");
    }
    release_and_enter(screen, SCREEN_OPEN, out);
    return true;
}

static bool held_is(const struct screen *screen, const char *text)
{
    return screen->held.len == strlen(text) && strcmp(screen->held.data, text) == 0;
}

/* Parsing starts afresh, so it waits for a line that can settle something: first or last. */
static bool worth_parsing(const struct buf *held)
{
    const char *last = held->data + held->len - 1;
    const char *before = memrchr(held->data, '\n', held->len - 1);
    return !before || last - before <= 2;
}

static bool read_head(struct screen *screen, struct cursor *in, struct buf *out, struct error *err)
{
    bool due = hold_line(screen, in) && worth_parsing(&screen->held);
    if (!due && screen->held.len < HTTP_MAX_HEAD)
        return true;
    /* RFC 9112, 2.2 */
    if (held_is(screen, "\r\n")) {
        release_and_enter(screen, SCREEN_HEAD, out);
        return true;
    }
    /* RFC 9113, 3.4 */
    if (held_is(screen, "PRI * HTTP/2.0\r\n"))
        return pass_h2c(screen, out, err);

    struct http_head head;
    enum http_parse result = http_parse_request(held_bytes(screen), &head, err);
    return result == HTTP_COMPLETE ? pass_request(screen, &head, out, err) : result == HTTP_PARTIAL;
}

static bool read_chunk_line(struct screen *screen, struct cursor *in, struct buf *out,
                            struct error *err)
{
    if (!hold_line(screen, in) && screen->held.len <= HTTP_MAX_CHUNK_LINE)
        return true;
    if (!http_chunked_line(&screen->chunked, held_bytes(screen), &screen->unseen, err))
        return false;
    bool done = screen->chunked == HTTP_CHUNK_DONE;
    release_and_enter(screen, done ? state_after_request(screen) : SCREEN_CHUNKS, out);
    return true;
}

static bool step(struct screen *screen, struct cursor *in, struct buf *out, struct error *err)
{
    if (screen->unseen > 0) {
        size_t before = in->len;
        move_bytes(in, screen->unseen, out);
        screen->unseen -= before - in->len;
        return true;
    }
    switch (screen->state) {
    case SCREEN_START:
        read_start(screen, in, out);
        return true;
    case SCREEN_FIRST_LINE:
        read_first_line(screen, in, out);
        return true;
    case SCREEN_HELLO:
        return read_hello(screen, in, out, err);
    case SCREEN_HEAD:
        return read_head(screen, in, out, err);
    case SCREEN_CHUNKS:
        return read_chunk_line(screen, in, out, err);
    case SCREEN_OPEN:
        move_bytes(in, in->len, out);
        break;
    }
    return true;
}

static bool check_end(const struct screen *screen, struct error *err)
{
    if (screen->held.len == 0 || screen->state == SCREEN_FIRST_LINE)
        return true;
    if (screen->state == SCREEN_HELLO)
        return fail(err, "tls_malformed", "the connection ended within a TLS ClientHello");
    return http_malformed(err, "the connection ended within a request");
}

bool screen_feed(struct screen *screen, struct cursor in, struct buf *out, struct error *err)
{
    if (cursor_empty(&in))
        return check_end(screen, err);
    while (!cursor_empty(&in))
        if (!step(screen, &in, out, err))
            return false;
    return true;
}

uint64_t screen_take_unseen(struct screen *screen)
{
    uint64_t unseen = screen->unseen;
    screen->unseen = 0;
    return unseen;
}

bool screen_between_requests(const struct screen *screen)
{
    return screen->had_request && screen->state == SCREEN_HEAD && screen->released == 0;
}
