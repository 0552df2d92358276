#include "node/tail.h"

#include <fcntl.h>

#include "base/alloc.h"
#include "node/box.h"
#include "supervisor/output_log.h"

enum {
    CHUNK = 256 << 10, /* more than any frame of output */
    FOLLOW_PAUSE_US = 25000,
};

struct tail {
    enum tail_kind kind;
    char *sandbox; /* to follow; NULL once it has ended */
    int fd;
    off_t offset;
    struct event *pause;
};

static void forget(struct client *client)
{
    struct tail *tail = move_ptr(&client->state);
    event_free(tail->pause);
    close(tail->fd);
    free(tail->sandbox);
    free(tail);
}

/* Only whole frames, so that the reader stays in step if it has to skip what was dropped. */
static size_t whole_frames(struct cursor in)
{
    size_t total = in.len, whole = 0;
    uint32_t len;
    while (cursor_u32(&in, &len) && cursor_skip(&in, WIRE_HEADER - sizeof len + len))
        whole = total - in.len;
    return whole;
}

static size_t read_more(struct tail *tail, char *chunk)
{
    for (;;) {
        ssize_t got = pread(tail->fd, chunk, CHUNK, tail->offset);
        if (tail->kind == TAIL_AUDIT)
            return got < 0 ? 0 : (size_t)got;
        /* Asked afterwards, to know that nothing of what was read had been dropped by then. */
        off_t start = output_log_start(tail->fd);
        if (start <= tail->offset)
            return start < 0 || got < 0 ? 0 : whole_frames((struct cursor){ chunk, (size_t)got });
        tail->offset = start;
    }
}

static void send_more(struct client *client)
{
    struct tail *tail = client->state;
    if (tail->sandbox && !box_find(client->node, tail->sandbox))
        free(move_ptr(&tail->sandbox));
    scoped_free char *chunk = xreallocarray(NULL, CHUNK, 1);
    size_t len = read_more(tail, chunk);
    tail->offset += (off_t)len;
    if (len > 0)
        client_send(client, (struct cursor){ chunk, len });
    else if (tail->sandbox)
        event_add(tail->pause, &(struct timeval){ 0, FOLLOW_PAUSE_US });
    else
        client_free(client);
}

static void on_pause_over(evutil_socket_t fd, short what, void *client)
{
    send_more(client);
}

bool tail_begin(struct client *client, const json_t *record, enum tail_kind kind, bool follow,
                struct error *err)
{
    scoped_free char *path = box_files_path(client->node, json_get_string(record, "id"),
                                            kind == TAIL_AUDIT ? BOX_AUDIT : BOX_OUTPUT);
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return fail_errno(err, "state_unusable", "cannot read %s", path);
    struct tail *tail = xnew(struct tail);
    *tail = (struct tail){ kind, follow ? xstrdup(json_get_string(record, "name")) : NULL, fd,
                           .pause = evtimer_new(client->node->loop, on_pause_over, client) };
    client->state = tail;
    client->forget = forget;
    client->drained = send_more;
    client_begin(client, kind == TAIL_AUDIT ? "application/jsonl" : "application/octet-stream");
    return true;
}
