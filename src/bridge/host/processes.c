/* The processes that the supervisor has asked for. The outpost can speak of no others, and of each
 * only in order: it starts once, with the streams that it was to have, and ends once. */
#include <fcntl.h>
#include <sys/socket.h>

#include "base/alloc.h"
#include "bridge/hearsay.h"
#include "bridge/host/host.h"
#include "sandbox/terminal.h"

struct process {
    LIST_ENTRY(process) entry;
    uint32_t id, ends;
    bool started, has_asked;
    uint32_t channels[END_COUNT]; /* a passed input has the place of END_INPUT */
};

bool processes_spawn(struct bridge *bridge, struct frame *frame)
{
    uint32_t id;
    struct spawn_settings settings;
    if (!spawn_peek(frame->body, &id, &settings))
        return false;
    struct process *process = xnew(struct process);
    *process = (struct process){ .id = id, .ends = hearsay_ends_of(&settings) };
    LIST_INSERT_HEAD(&bridge->processes, process, entry);

    struct packet packet = { PACKET_INIT + INIT_SPAWN, .body = frame->body };
    for (int *fd = frame->fds; fd < frame->fds + SPAWN_MAX_FDS && *fd >= 0; fd++) {
        bool is_gate = settings.gated && fd == frame->fds;
        uint32_t channel =
            channel_open(bridge->mux, is_gate ? CHANNEL_SOURCE : CHANNEL_LENDER, move_fd(fd));
        packet.channels[packet.count++] = channel;
        if (!is_gate)
            process->channels[END_INPUT] = channel;
    }
    mux_send(bridge->mux, &packet);
    return true;
}

/* Gives our end. The supervisor's go to their places in `theirs`. */
static int make_stream(enum spawn_end end, int theirs[END_COUNT])
{
    int pair[2];
    if (end == END_INPUT
            ? pipe2(pair, O_NONBLOCK | O_CLOEXEC) < 0
            : socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0, pair) < 0)
        return -1;
    theirs[end] = pair[1];
    if (end == END_INPUT)
        theirs[END_INPUT_PEEK] = fcntl(pair[0], F_DUPFD_CLOEXEC, 0);
    return pair[0];
}

static bool on_started(struct bridge *bridge, struct process *process, const struct packet *packet,
                       struct cursor in)
{
    uint32_t ends, present = 0;
    if (process->started || !cursor_u32(&in, &ends) || ends != process->ends ||
        packet->count != __builtin_popcount(ends))
        return false;
    process->started = true;
    int theirs[END_COUNT];
    memset(theirs, -1, sizeof theirs);
    const uint32_t *channel = packet->channels;
    bool made = true;
    for (enum spawn_end end = 0; made && end < END_COUNT; end++) {
        if (!(ends & 1U << end))
            continue;
        int ours = make_stream(end, theirs);
        made = channel_accept(bridge->mux, *channel,
                              end == END_INPUT ? CHANNEL_LENDER : CHANNEL_STAND_IN, ours) &&
               ours >= 0;
        process->channels[end] = made ? *channel++ : 0;
    }
    size_t count = 0;
    for (enum spawn_end end = 0; end < END_COUNT; end++) {
        if (!made)
            close_fd(&theirs[end]);
        if (theirs[end] >= 0) {
            present |= 1U << end;
            theirs[count++] = theirs[end];
        }
    }
    if (made)
        bridge_tell(bridge, INIT_STARTED, NUMBERS(process->id, present), theirs, count);
    return made;
}

/* The descriptor goes along, so that the supervisor cannot meet its end before these bytes. */
static void conclude(struct bridge *bridge, struct process *process)
{
    for (enum spawn_end end = 0; end < END_COUNT; end++) {
        scoped_buf struct buf body = { 0 };
        buf_put_u32(&body, process->id);
        buf_put_u32(&body, end);
        scoped_fd int fd = channel_reclaim(bridge->mux, process->channels[end], &body);
        if (fd >= 0 && end != END_INPUT)
            bridge_tell(bridge, INIT_REST, buf_view(&body), &(int){ move_fd(&fd) }, 1);
    }
    LIST_REMOVE(process, entry);
    free(process);
}

void processes_conclude(struct bridge *bridge)
{
    for (struct process *process = LIST_FIRST(&bridge->processes), *next; process; process = next) {
        next = LIST_NEXT(process, entry);
        conclude(bridge, process);
    }
}

/* It may ask for keys once. */
static bool may_describe_terminal(struct process *process, struct cursor in)
{
    uint32_t asks;
    if (!cursor_skip(&in, sizeof(struct terminal_modes)) || !cursor_u32(&in, &asks) ||
        (asks && process->has_asked))
        return false;
    process->has_asked |= asks;
    return process->ends & 1U << END_TERMINAL;
}

bool processes_hear(struct bridge *bridge, const struct packet *packet)
{
    enum init_frame type = packet->type - PACKET_INIT;
    struct cursor in = packet->body;
    uint32_t id;
    struct process *process = cursor_u32(&in, &id) ? LIST_FIRST(&bridge->processes) : NULL;
    while (process && process->id != id)
        process = LIST_NEXT(process, entry);
    if (!process)
        return false;
    if (type == INIT_STARTED)
        return on_started(bridge, process, packet, in);
    if (type == INIT_TERMINAL ? !may_describe_terminal(process, in)
                              : type == INIT_EXITED && !process->started)
        return false;
    if (type == INIT_EXITED || type == INIT_NOT_STARTED)
        conclude(bridge, process);
    if (type == INIT_EXITED && id == MAIN_PROCESS && bridge->changes_due)
        buf_add(&bridge->last_exit, packet->body.data, packet->body.len);
    else
        bridge_tell(bridge, type, packet->body, NULL, 0);
    return true;
}
