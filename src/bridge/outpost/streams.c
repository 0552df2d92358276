#include <fcntl.h>
#include <sys/stat.h>

#include "base/loop.h"
#include "bridge/outpost/outpost.h"
#include "sandbox/spawn.h"
#include "sandbox/terminal.h"

struct process {
    LIST_ENTRY(process) entry;
    struct outpost *outpost;
    uint32_t id;
    uint32_t channels[END_COUNT]; /* a passed input has the place of END_INPUT */
    int kept[END_COUNT];          /* the peeks, and a copy of the terminal */
    struct terminal_modes modes;  /* as last reported */
    uint64_t shown;               /* bytes of the terminal's, when it was last looked at */
    struct event *prompt_check;   /* until it has asked for keys */
};

static struct process *find(const struct outpost *outpost, uint32_t id)
{
    struct process *process = LIST_FIRST(&outpost->processes);
    while (process && process->id != id)
        process = LIST_NEXT(process, entry);
    return process;
}

/* Terminals */

static void describe_terminal(const struct process *process, bool asks)
{
    outpost_say(process->outpost, INIT_TERMINAL,
                NUMBERS(process->id, process->modes.raw, process->modes.end_of_file, asks));
}

static void check_for_prompt(evutil_socket_t fd, short what, void *arg)
{
    struct process *process = arg;
    if (!terminal_is_asking(process->kept[END_TERMINAL_PEEK]))
        return;
    describe_terminal(process, true);
    loop_drop(&process->prompt_check);
}

static void watch_terminal(struct process *process)
{
    struct terminal_modes modes;
    if (terminal_read_modes(process->kept[END_TERMINAL], &modes) &&
        memcmp(&modes, &process->modes, sizeof modes) != 0) {
        process->modes = modes;
        describe_terminal(process, false);
    }
    uint64_t shown = channel_sent(process->outpost->mux, process->channels[END_TERMINAL]);
    if (process->prompt_check && shown != process->shown)
        event_add(process->prompt_check, &(struct timeval){ 0, TERMINAL_PROMPT_PAUSE_US });
    process->shown = shown;
}

void streams_watch_terminals(struct outpost *outpost)
{
    struct process *process;
    LIST_FOREACH (process, &outpost->processes, entry)
        if (process->kept[END_TERMINAL] >= 0)
            watch_terminal(process);
}

bool streams_resize(struct outpost *outpost, struct cursor body)
{
    uint32_t id, rows, columns;
    if (!cursor_u32(&body, &id) || !cursor_u32(&body, &rows) || !cursor_u32(&body, &columns))
        return false;
    const struct process *process = find(outpost, id);
    if (process)
        terminal_resize(process->kept[END_TERMINAL], rows, columns);
    return true;
}

/* A process's life */

/* Gives the end to read. Root's workload is another user, who may open /dev/stdin only if the
 * pipe's mode allows. */
static int accept_pipe(struct outpost *outpost, uint32_t channel, enum channel_kind kind)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) < 0)
        return -1;
    scoped_fd int reader = ends[0];
    return channel_accept(outpost->mux, channel, kind, ends[1]) && fchmod(reader, 0644) == 0
               ? move_fd(&reader)
               : -1;
}

bool streams_spawn(struct outpost *outpost, const struct packet *packet)
{
    uint32_t id;
    struct spawn_settings settings;
    if (!spawn_peek(packet->body, &id, &settings) || packet->count > SPAWN_MAX_FDS)
        return false;
    struct process *process = xnew(struct process);
    *process = (struct process){ .outpost = outpost, .id = id };
    memset(process->kept, -1, sizeof process->kept);
    LIST_INSERT_HEAD(&outpost->processes, process, entry);

    int fds[SPAWN_MAX_FDS];
    for (size_t i = 0; i < packet->count; i++) {
        bool is_gate = settings.gated && i == 0;
        fds[i] =
            accept_pipe(outpost, packet->channels[i], is_gate ? CHANNEL_SINK : CHANNEL_BORROWER);
        if (fds[i] < 0)
            return false;
        if (!is_gate)
            process->channels[END_INPUT] = packet->channels[i];
    }
    link_send(outpost->init, INIT_SPAWN, packet->body, fds, packet->count);
    return true;
}

static void take_end(struct process *process, enum spawn_end end, int fd)
{
    struct outpost *outpost = process->outpost;
    if (end == END_INPUT_PEEK || end == END_TERMINAL_PEEK)
        process->kept[end] = fd;
    else
        process->channels[end] = channel_open(outpost->mux,
                                              end == END_INPUT      ? CHANNEL_BORROWER
                                              : end == END_TERMINAL ? CHANNEL_TERMINAL
                                                                    : CHANNEL_SOURCE,
                                              fd);
    if (end == END_TERMINAL) {
        process->kept[end] = fcntl(fd, F_DUPFD_CLOEXEC, 0);
        (void)!terminal_read_modes(fd, &process->modes);
        describe_terminal(process, false);
    }
    if (end == END_TERMINAL_PEEK)
        process->prompt_check = loop_timer(outpost->loop, check_for_prompt, process);
}

bool streams_started(struct outpost *outpost, struct frame *frame)
{
    uint32_t id, present;
    struct process *process = cursor_u32(&frame->body, &id) ? find(outpost, id) : NULL;
    if (!process || !cursor_u32(&frame->body, &present))
        return false;
    uint32_t carried = present & ~(1U << END_INPUT_PEEK | 1U << END_TERMINAL_PEEK);
    struct packet packet = { PACKET_INIT + INIT_STARTED, .body = NUMBERS(id, carried) };
    int *fd = frame->fds;
    for (enum spawn_end end = 0; end < END_COUNT; end++) {
        if (present & 1U << end)
            take_end(process, end, move_fd(fd++));
        if (carried & 1U << end)
            packet.channels[packet.count++] = process->channels[end];
    }
    mux_send(outpost->mux, &packet);
    return true;
}

/* The terminal's ^Z belongs before the shell's words. */
void streams_stopped(struct outpost *outpost, uint32_t id)
{
    const struct process *process = find(outpost, id);
    if (process)
        channel_pump(outpost->mux, process->channels[END_TERMINAL]);
}

static void conclude(struct process *process)
{
    for (enum spawn_end end = 0; end < END_COUNT; end++)
        channel_conclude(process->outpost->mux, process->channels[end]);
    for (enum spawn_end end = 0; end < END_COUNT; end++)
        close_fd(&process->kept[end]);
    loop_drop(&process->prompt_check);
    LIST_REMOVE(process, entry);
    free(process);
}

bool streams_conclude(struct outpost *outpost, uint32_t id)
{
    struct process *process = find(outpost, id);
    if (!process)
        return false;
    conclude(process);
    return true;
}

void streams_conclude_all(struct outpost *outpost)
{
    for (struct process *process = LIST_FIRST(&outpost->processes), *next; process;
         process = next) {
        next = LIST_NEXT(process, entry);
        conclude(process);
    }
}
