#include "node/tail.h"

#include <fcntl.h>
#include <stdio.h>

#include "base/alloc.h"
#include "base/loop.h"
#include "node/box.h"
#include "supervisor/output_log.h"

enum {
    CHUNK = 256 << 10, /* more than any frame of output */
    FOLLOW_PAUSE_US = 25000,
};

struct tail {
    enum tail_kind kind;
    char *sandbox; /* to follow; NULL once it has ended */
    int fd;        /* of the output */
    off_t offset;
    struct segment_reader audit;
    struct event *pause;
};

static void forget(struct client *client)
{
    struct tail *tail = move_ptr(&client->state);
    event_free(tail->pause);
    close_fd(&tail->fd);
    segments_stop_reading(&tail->audit);
    free(tail->sandbox);
    free(tail);
}

/* Only whole frames, so that the reader stays in step if it has to skip what was dropped. */
static size_t read_output(struct tail *tail, char *chunk)
{
    for (;;) {
        ssize_t got = pread(tail->fd, chunk, CHUNK, tail->offset);
        /* Asked afterwards, to know that nothing of what was read had been dropped by then. */
        off_t start = output_log_start(tail->fd);
        if (start <= tail->offset)
            return start < 0 || got < 0 ? 0
                                        : frames_whole_len((struct cursor){ chunk, (size_t)got });
        tail->offset = start;
    }
}

static void send_more(struct client *client)
{
    struct tail *tail = client->state;
    if (tail->sandbox && !box_find(client->node, tail->sandbox))
        free(move_ptr(&tail->sandbox));
    scoped_buf struct buf chunk = { 0 };
    if (tail->kind == TAIL_OUTPUT)
        buf_commit(&chunk, read_output(tail, buf_reserve(&chunk, CHUNK)));
    else if (!segments_read(&tail->audit, &chunk))
        perror("cordond: cannot read an audit log");
    tail->offset += (off_t)chunk.len;
    if (chunk.len > 0)
        client_send(client, buf_view(&chunk));
    else if (tail->sandbox)
        event_add(tail->pause, &(struct timeval){ 0, FOLLOW_PAUSE_US });
    else
        client_free(client);
}

static void on_pause_over(evutil_socket_t fd, short what, void *client)
{
    send_more(client);
}

static bool open_output(const struct node *node, const json_t *record, int *ret, struct error *err)
{
    scoped_free char *path = box_files_path(node, json_get_string(record, "id"), BOX_OUTPUT);
    *ret = open(path, O_RDONLY | O_CLOEXEC);
    return *ret >= 0 || fail_errno(err, "state_unusable", "cannot read %s", path);
}

bool tail_begin(struct client *client, const json_t *record, enum tail_kind kind, bool follow,
                struct error *err)
{
    int fd = -1;
    struct segment_reader audit = { .fds = { -1, -1 } };
    if (kind == TAIL_AUDIT ? !box_files_open_audit(client->node, record, false, audit.fds, err)
                           : !open_output(client->node, record, &fd, err))
        return false;
    struct tail *tail = xnew(struct tail);
    *tail = (struct tail){ kind, follow ? xstrdup(json_get_string(record, "name")) : NULL, fd,
                           .audit = audit,
                           .pause = loop_timer(client->node->loop, on_pause_over, client) };
    client->state = tail;
    client->forget = forget;
    client->drained = send_more;
    client_begin(client, kind == TAIL_AUDIT ? "application/jsonl" : "application/octet-stream");
    return true;
}
