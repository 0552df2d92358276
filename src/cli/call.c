#include "cli/call.h"

#include <fcntl.h>
#include <poll.h>
#include <string.h>

#include "base/stream.h"
#include "base/text.h"
#include "base/tty/progress.h"
#include "cli/connect.h"
#include "cli/images.h"
#include "cli/names.h"
#include "http/head.h"

enum {
    MAX_ATTEMPTS = 8,
    RETRY_PAUSE_MS = 5, /* doubles each time */
    HOLD_SIGNALS_MS = 2000,
    MAX_TOKEN = 256,
    MAX_ANSWER = 256 << 20,
};

enum outcome {
    ANSWERED,
    UNHEARD, /* no node has acted on the request, so it is safe to send again */
    FAILED,
    PUT_OFF, /* by a 503: nothing was done, and the last such answer says why */
};

bool call_name_is_plain(const char *name)
{
    return name[0] && name[strspn(name, PLAIN_NAME_CHARS)] == '\0';
}

static bool check_name(const char *name, struct error *err)
{
    if (call_name_is_plain(name))
        return true;
    error_set(err, "not_found", "there is no sandbox named '%s'", name);
    return fail_hint(err, "`cordon ps -a` lists them");
}

/* By hand, because printf's code and tables would be paged in for this alone. */
static void add_decimal(struct buf *out, size_t number)
{
    char digits[24], *first = digits + sizeof digits;
    do
        *--first = (char)('0' + number % 10);
    while (number /= 10);
    buf_add(out, first, (size_t)(digits + sizeof digits - first));
}

/* One that is set is always sent, so that an empty or mangled one is not taken for a person. */
static void add_token(struct buf *out)
{
    const char *given = getenv("CORDON_TOKEN");
    if (!given)
        return;
    struct cursor token = cursor_trimmed(cursor_of(given));
    buf_add_text(out, "Authorization: Bearer ");
    buf_add(out, token.data,
            http_token_len(token) == token.len && token.len < MAX_TOKEN ? token.len : 0);
    buf_add_text(out, "\r\n");
}

static void write_request(struct buf *out, const struct call *call)
{
    scoped_buf struct buf body = { .secret = call->secret };
    out->secret = call->secret;
    if (call->body)
        json_write(&body, call->body);
    buf_add_text(out, call->method);
    buf_add_text(out, call->sandbox ? " /v1/sandboxes/" : " ");
    buf_add_text(out, call->sandbox ?: "");
    buf_add_text(out, call->path);
    buf_add_text(out, " HTTP/1.1\r\nHost: ");
    buf_add_text(out, node_remote() ?: "cordon");
    buf_add_text(out, "\r\n");
    add_token(out);
    buf_add_text(out, call->upgrade ? "Connection: Upgrade\r\nUpgrade: " STREAM_PROTOCOL "\r\n"
                                    : "Connection: close\r\n");
    if (call->body) {
        buf_add_text(out, "Content-Type: application/json\r\nContent-Length: ");
        add_decimal(out, body.len);
        buf_add_text(out, "\r\n");
    }
    buf_add_text(out, "\r\n");
    buf_add(out, body.data, body.len);
}

/* A node that hangs must not make us deaf to Ctrl-C. */
static void await_with_signals_held(const struct call *call, int fd)
{
    struct pollfd answer = { .fd = fd, .events = POLLIN };
    if (poll(&answer, 1, HOLD_SIGNALS_MS) != 0)
        return;
    progress_await(fd, call->unheld);
    ppoll(&answer, 1, NULL, call->unheld);
}

static bool node_lost(struct error *err, const char *how)
{
    error_set(err, "node_lost", "the node %s", how);
    node_hint_log(err);
    return false;
}

static enum outcome read_head(struct wire *wire, bool sent, struct http_head *ret,
                              struct error *err)
{
    for (errno = 0; wire_fill(wire); errno = 0) {
        enum http_parse parsed = http_parse_response(buf_view(&wire->in), ret, err);
        if (parsed == HTTP_INVALID)
            return FAILED;
        if (parsed == HTTP_COMPLETE)
            return ret->status == 503 ? PUT_OFF : ANSWERED;
    }
    /* A Unix socket that is closed with bytes unread resets its peer. After a plain end of file the
     * node may have acted, and a command must not run twice. */
    bool unheard = wire->in.len == 0 && (!sent || errno == ECONNRESET);
    node_lost(err, "closed the connection without answering");
    return unheard ? UNHEARD : FAILED;
}

static enum outcome exchange(const struct call *call, struct wire *wire, struct http_head *ret,
                             struct error *err)
{
    write_request(&wire->out, call);
    if (call->pass_stdin) {
        int copy = fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0);
        if (copy < 0) {
            error_set_errno(err, "input_failed", "cannot pass standard input on");
            return FAILED;
        }
        buf_add(&wire->fds_out, &copy, sizeof copy);
    }
    if (call->hold)
        sigprocmask(SIG_BLOCK, call->hold, call->unheld);
    bool sent = wire_drain(wire); /* if not, the node may still have said why */
    if (call->hold)
        await_with_signals_held(call, wire->fd);
    else
        progress_await(wire->fd, NULL);
    enum outcome outcome = read_head(wire, sent, ret, err);
    if (call->hold && outcome != ANSWERED)
        sigprocmask(SIG_SETMASK, call->unheld, NULL);
    return outcome;
}

static enum outcome attempt(const struct call *call, struct wire *wire, struct http_head *ret,
                            struct error *err)
{
    wire_close(wire);
    *wire = (struct wire){ .fd = (call->connect ?: node_connect)(err) };
    if (wire->fd >= 0)
        return exchange(call, wire, ret, err);
    if (call->never_start || strcmp(err->code, NODE_ABSENT) != 0 || !node_spawn(err))
        return FAILED;
    return UNHEARD;
}

static bool ask(const struct call *call, struct wire *wire, struct http_head *ret,
                struct error *err)
{
    if (call->sandbox && !check_name(call->sandbox, err))
        return false;
    for (int tries = 0; tries < MAX_ATTEMPTS; tries++) {
        if (tries >= 2)
            poll(NULL, 0, RETRY_PAUSE_MS << (tries - 2));
        enum outcome outcome = attempt(call, wire, ret, err);
        if (outcome == PUT_OFF && tries == MAX_ATTEMPTS - 1)
            return true;
        if (outcome != UNHEARD && outcome != PUT_OFF)
            return outcome == ANSWERED;
    }
    error_set(err, "node_failed", "the node did not stay up, in %d attempts", MAX_ATTEMPTS);
    node_hint_log(err);
    return false;
}

static bool read_body(struct wire *wire, const struct http_head *head, struct error *err)
{
    while (wire_fill(wire))
        if (wire->in.len > MAX_ANSWER)
            return node_lost(err, "sent an answer that is too large");
    if (head->has_length && wire->in.len != head->content_length)
        return node_lost(err, "left in the middle of its answer");
    return true;
}

static bool open_once(const struct call *call, struct wire *wire, struct http_head *head,
                      struct error *err)
{
    if (!ask(call, wire, head, err))
        return false;
    buf_consume(&wire->in, head->len);
    if (call->upgrade ? head->status == 101 : head->status / 100 == 2)
        return true;
    if (!read_body(wire, head, err))
        return false;
    scoped_json json_t *answer = json_parse(buf_view(&wire->in), err);
    if (!json_object_get(answer, "error"))
        return node_lost(err, "gave an answer that this version does not understand");
    json_to_error(json_object_get(answer, "error"), err);
    names_suggest(err);
    return false;
}

/* Only the node reads policies, and it must not wait for an image. So it names the one it lacks. */
static bool open_answer(const struct call *call, struct wire *wire, struct http_head *head,
                        struct error *err)
{
    if (open_once(call, wire, head, err))
        return true;
    if (!images_wanted(err))
        return false;
    if (call->hold)
        sigprocmask(SIG_SETMASK, call->unheld, NULL);
    return images_supply(err) && open_once(call, wire, head, err);
}

bool call_open(const struct call *call, struct wire *ret, struct error *err)
{
    struct http_head head;
    return open_answer(call, ret, &head, err);
}

bool call_bytes(const struct call *call, struct buf *ret, struct error *err)
{
    scoped_wire struct wire wire = { .fd = -1 };
    struct http_head head;
    if (!open_answer(call, &wire, &head, err) || !read_body(&wire, &head, err))
        return false;
    buf_add(ret, wire.in.data, wire.in.len);
    return true;
}

json_t *call_json(const struct call *call, struct error *err)
{
    scoped_buf struct buf text = { 0 };
    return call_bytes(call, &text, err) ? json_parse(buf_view(&text), err) : NULL;
}
