/* Each message starts with the number of the command's stream that it belongs to. A direction is
 * read only when all that it gave before has been written, so a slow reader slows the writer, and
 * neither direction waits for the other. */
#include "backend/kubernetes/relay.h"

#include <fcntl.h>
#include <malloc.h>
#include <poll.h>
#include <stdio.h>
#include <sys/param.h>

#include "backend/kubernetes/object.h"
#include "backend/kubernetes/random.h"
#include "base/clock.h"
#include "base/text.h"
#include "credential/encode.h"
#include "http/websocket.h"

enum {
    CHUNK = 64 << 10,
    REMARKS_MAX = 4096,
    PING_MS = 20000, /* of silence; load balancers commonly drop a connection after 60 s of it */
    DEAD_MS = 60000,
};

enum channel {
    CHANNEL_INPUT,
    CHANNEL_OUTPUT,
    CHANNEL_ERRORS,
    CHANNEL_STATUS,
};

struct relay {
    CURL *curl;
    struct websocket_reader reader;
    int channel;         /* of the message being read; -1 before its first byte */
    struct buf up, down; /* to the server, and to the node */
    struct buf pong;     /* a frame that waits for `up` to empty: TLS must retry the same bytes */
    struct buf errors, status;
    int64_t heard, pinged;
    bool drained; /* so libcurl holds nothing that poll would not tell of */
    bool node_ended, server_ended;
    struct error fault;
};

static void frame(struct buf *out, enum websocket_opcode opcode, struct cursor data)
{
    uint8_t mask[WEBSOCKET_MASK_LEN];
    random_fill(mask, sizeof mask);
    websocket_write(out, &(struct websocket_piece){ opcode, true, true, data }, mask);
}

static void break_off(struct relay *self, const char *why)
{
    error_set(&self->fault, "driver_failed", "%s", why);
    self->server_ended = true;
}

/* From the server */

static void take_data(struct relay *self, const struct websocket_piece *piece)
{
    struct cursor data = piece->data;
    uint8_t number;
    if (piece->first)
        self->channel = -1;
    if (self->channel < 0 && cursor_u8(&data, &number))
        self->channel = number;
    struct buf *remarks = self->channel == CHANNEL_STATUS ? &self->status : &self->errors;
    if (self->channel == CHANNEL_OUTPUT)
        buf_add(&self->down, data.data, data.len);
    else
        buf_add(remarks, data.data, MIN(data.len, REMARKS_MAX - remarks->len));
}

static void take_frames(struct relay *self, char *data, size_t len)
{
    for (size_t at = 0, used; at < len && !self->server_ended; at += used) {
        struct websocket_piece piece;
        enum websocket_read read =
            websocket_read(&self->reader, data + at, len - at, &used, &piece, &self->fault);
        if (read == WEBSOCKET_PARTIAL)
            continue;
        if (read == WEBSOCKET_INVALID || piece.opcode == WEBSOCKET_OP_CLOSE) {
            self->server_ended = true;
        } else if (piece.opcode == WEBSOCKET_OP_PING) {
            buf_consume(&self->pong, self->pong.len); /* RFC 6455, 5.5.3: the last will do */
            frame(&self->pong, WEBSOCKET_OP_PONG, piece.data);
        } else if (piece.opcode != WEBSOCKET_OP_PONG) {
            take_data(self, &piece);
        }
    }
}

static void read_server(struct relay *self)
{
    while (!self->drained && !self->server_ended && self->down.len < CHUNK) {
        char data[CURL_MAX_WRITE_SIZE];
        size_t got = 0;
        CURLcode result = curl_easy_recv(self->curl, data, sizeof data, &got);
        self->drained = result == CURLE_AGAIN;
        if (got > 0) {
            self->heard = clock_ms(CLOCK_MONOTONIC);
            take_frames(self, data, got);
        } else if (!self->drained) {
            break_off(self, "the connection to the API server was cut");
        }
    }
}

static void write_node(struct relay *self)
{
    ssize_t written = self->down.len ? write(STDOUT_FILENO, self->down.data, self->down.len) : 0;
    if (written >= 0 || errno != EAGAIN)
        buf_consume(&self->down, written < 0 ? self->down.len : (size_t)written);
}

/* To the server */

static void read_node(struct relay *self)
{
    char message[1 + CHUNK];
    message[0] = CHANNEL_INPUT;
    ssize_t got = read(STDIN_FILENO, message + 1, CHUNK);
    if (got > 0) {
        frame(&self->up, WEBSOCKET_OP_BINARY, (struct cursor){ message, 1 + (size_t)got });
    } else if (got == 0 || errno != EAGAIN) {
        frame(&self->up, WEBSOCKET_OP_CLOSE, (struct cursor)CURSOR_OF("\x03\xe8")); /* 1000 */
        self->node_ended = true;
    }
}

static void write_server(struct relay *self)
{
    while (self->up.len > 0) {
        size_t sent = 0;
        CURLcode result = curl_easy_send(self->curl, self->up.data, self->up.len, &sent);
        if (result == CURLE_AGAIN)
            return;
        /* After a failure, reading gives what the server had still sent, and then the end. */
        buf_consume(&self->up, result == CURLE_OK ? sent : self->up.len);
    }
}

static void keep_alive(struct relay *self)
{
    int64_t now = clock_ms(CLOCK_MONOTONIC);
    if (self->down.len > 0 && !self->node_ended) /* it is we who are not listening */
        self->heard = now;
    if (now - self->heard >= DEAD_MS)
        break_off(self, "the API server has fallen silent");
    if (self->up.len > 0 || self->node_ended)
        return;
    buf_add(&self->up, view_of_buf(&self->pong).data, self->pong.len);
    buf_consume(&self->pong, self->pong.len);
    if (now - MAX(self->heard, self->pinged) >= PING_MS) {
        frame(&self->up, WEBSOCKET_OP_PING, (struct cursor)CURSOR_OF(""));
        self->pinged = now;
    }
}

/* The loop */

static struct pollfd interest(int fd, int events)
{
    return (struct pollfd){ events ? fd : -1, (short)events };
}

static void turn(struct relay *self, int server)
{
    bool listening = !self->server_ended && self->down.len < CHUNK;
    bool sending = !self->server_ended && self->up.len > 0;
    struct pollfd fds[] = {
        interest(STDIN_FILENO, self->up.len || self->server_ended ? 0 : POLLIN),
        interest(server, (listening ? POLLIN : 0) | (sending ? POLLOUT : 0)),
        interest(STDOUT_FILENO, self->down.len ? POLLOUT : 0),
    };
    poll(fds, ARRAY_LEN(fds), listening && !self->drained ? 0 : PING_MS);
    if (fds[0].revents)
        read_node(self);
    if (fds[1].revents)
        self->drained = false;
    read_server(self);
    write_node(self);
    write_server(self);
    keep_alive(self);
    write_server(self);
}

static bool report(const struct relay *self, const char *name)
{
    struct error unheard;
    scoped_json json_t *status = json_parse(view_of_buf(&self->status), &unheard);
    const char *remarks[] = { self->errors.data ?: "", dig_text(status, "message"),
                              status ? "" : self->fault.message };
    bool clean = true;
    for (size_t i = 0; i < ARRAY_LEN(remarks); i++) {
        scoped_free char *line = text_escaped(remarks[i]);
        if (*line)
            fprintf(stderr, "cordon-driver-kubernetes: %s: %s\n", name, line);
        clean = clean && !*line;
    }
    return clean;
}

bool relay_run(CURL *curl, struct buf *early, const char *name)
{
    static struct relay self;
    self = (struct relay){ curl, .channel = -1, .heard = clock_ms(CLOCK_MONOTONIC) };
    curl_socket_t server = CURL_SOCKET_BAD;
    curl_easy_getinfo(curl, CURLINFO_ACTIVESOCKET, &server);
    for (int fd = STDIN_FILENO; fd <= STDOUT_FILENO; fd++)
        fcntl(fd, F_SETFL, fcntl(fd, F_GETFL) | O_NONBLOCK);
    malloc_trim(0); /* there is one of us for each sandbox */

    take_frames(&self, early->data, early->len);
    while (self.server_ended ? self.down.len > 0 : !self.node_ended || self.up.len > 0)
        turn(&self, server);
    return report(&self, name);
}
