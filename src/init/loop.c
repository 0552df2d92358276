/* Init's two phases: building for the driver, then serving the supervisor and the workload. */
#include <poll.h>
#include <signal.h>
#include <string.h>
#include <sys/signalfd.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "init/broker.h"
#include "init/execs.h"
#include "init/freeze.h"
#include "init/limits.h"
#include "init/mounts.h"
#include "init/network.h"
#include "init/process.h"
#include "init/turns.h"

enum {
    /* Refusals are not dropped: past this backlog the workload waits for the supervisor. */
    MAX_BACKLOG = 256 << 10,
    /* Freeing the host's mounts is slow, so it is kept out of the workload's first moments. */
    RELEASE_HOST_MS = 50,
};

static bool malformed(struct error *err, const char *sender)
{
    return fail(err, "internal", "init got a malformed message from its %s", sender);
}

/* A spare's filter is for good, so one that was made for the other answer has to go. */
static bool take_watch(struct init *init, struct cursor *body)
{
    uint32_t watch;
    if (!cursor_u32(body, &watch))
        return false;
    if (init->watch_execs != (watch != 0))
        process_drop_spare(init);
    init->watch_execs = watch != 0;
    return true;
}

static bool seal(struct init *init, struct cursor body, struct error *err)
{
    const char *digest;
    if (!cursor_string(&body, &digest) || !cursor_guard(&body, &init->guard))
        return malformed(err, "driver");
    init->digest = xstrdup(digest);
    /* The spare was confined for the usual policy, which has neither. */
    if (guard_watches_reads(&init->guard) || init->guard.sockets.len > 0)
        process_drop_spare(init);
    return limits_enter_namespace(init, err) && mounts_seal(init, err);
}

static bool take_trust(struct init *init, const struct frame *frame, struct error *err)
{
    bool filled = mounts_fill_trust(init, frame->body, err);
    wire_trim(&init->supervisor);
    return filled;
}

/* Only where the driver has no more to say for now: until then there may be no supervisor. */
static bool await_trust(struct init *init, struct error *err)
{
    struct frame frame;
    if (!init->trust_awaited)
        return true;
    if (!wire_drain(&init->supervisor) || !wire_wait(&init->supervisor, &frame))
        return fail(err, "sandbox_failed", "the supervisor has gone");
    return frame.type == INIT_TRUST ? take_trust(init, &frame, err) : malformed(err, "supervisor");
}

static bool build(struct init *init, struct error *err)
{
    while (!init->digest) {
        struct frame frame;
        struct step step;
        wire_flush(&init->supervisor);
        if (!wire_wait(&init->driver, &frame))
            return fail(err, "sandbox_failed", "the node left before the sandbox was built");
        bool done;
        if (frame.type == INIT_STEP && cursor_step(&frame.body, &step))
            done = mounts_apply(init, &step, frame.fds[0], err);
        else if (frame.type == INIT_PREPARE && take_watch(init, &frame.body))
            done = await_trust(init, err) && process_prepare(init, err);
        else if (frame.type == INIT_SEAL && take_watch(init, &frame.body))
            done = await_trust(init, err) && seal(init, frame.body, err);
        else if (frame.type == INIT_CGROUP || frame.type == INIT_COUNTER)
            done = limits_take(init, &frame) || malformed(err, "driver");
        else
            done = malformed(err, "driver");
        if (!done)
            return false;
    }
    wire_close(&init->driver);
    return true;
}

static void list_ports(struct init *init)
{
    scoped_buf struct buf ports = { 0 };
    network_put_ports(init, &ports);
    init_tell(init, INIT_PORTS, buf_view(&ports), -1);
}

static bool obey(struct init *init, struct frame *frame, struct error *err)
{
    struct cursor *in = &frame->body;
    uint32_t id = 0, value, group;
    const char *digest;
    if (frame->type == INIT_TRUST)
        return take_trust(init, frame, err);
    if (frame->type == INIT_WATCH) {
        strv_free(&init->watched);
        return cursor_strv(in, &init->watched) || malformed(err, "supervisor");
    }
    if (frame->type == INIT_COMMANDS)
        return execs_set_programs(init, *in) || malformed(err, "supervisor");
    bool has_id = cursor_u32(in, &id);
    if (frame->type == INIT_SPAWN && has_id && cursor_string(in, &digest)) {
        if (strcmp(digest, init->digest) != 0)
            return fail(err, "policy_mismatch", "the sandbox was built for %s, not for %s",
                        init->digest, digest);
        process_spawn(init, id, *in, frame->fds);
    } else if (frame->type == INIT_TAKE_TURNS && has_id) {
        turns_set_host(id);
    } else if (frame->type == INIT_SIGNAL && cursor_u32(in, &value) && cursor_u32(in, &group)) {
        process_signal(init, id, (int)value, group);
    } else if (frame->type == INIT_VERDICT && cursor_u32(in, &value)) {
        broker_verdict(init, id, (int)value);
    } else if (frame->type == INIT_DIAL && cursor_u32(in, &value)) {
        init_tell(init, INIT_DIALLED, NUMBERS(id), network_dial((uint16_t)value));
    } else if (frame->type == INIT_EXEC_VERDICT) {
        return execs_verdict(init, id, *in) || malformed(err, "supervisor");
    } else if (frame->type == INIT_FREEZE && cursor_u32(in, &value)) {
        freeze_set(init, id, value);
    } else if (frame->type == INIT_LIST_PORTS) {
        list_ports(init);
    } else if (frame->type == INIT_KILL_ALL) {
        kill(-1, SIGKILL);
    } else {
        return malformed(err, "supervisor");
    }
    return true;
}

static bool obey_all(struct init *init, struct error *err)
{
    for (struct frame frame; wire_next(&init->supervisor, &frame);) {
        bool obeyed = obey(init, &frame, err);
        frame_close(&frame);
        if (!obeyed)
            return false;
    }
    return true;
}

static bool hear_supervisor(struct init *init, struct error *err)
{
    bool open = wire_fill(&init->supervisor);
    return obey_all(init, err) && (open || fail(err, "sandbox_failed", "the supervisor has gone"));
}

/* Plain poll(2), not epoll: there are few descriptors, and only this passes on the kernel's wish to
 * wake us on the caller's CPU. The order is the supervisor, the children's signal, the listeners
 * and the starters. */
static void watch(struct buf *set, int fd, bool read, bool write)
{
    struct pollfd entry = { fd, (short)((read ? POLLIN : 0) | (write ? POLLOUT : 0)) };
    buf_add(set, &entry, sizeof entry);
}

static void watch_all(const struct init *init, int children, struct buf *set)
{
    const struct listener *listener;
    const struct process *process;
    buf_consume(set, set->len);
    watch(set, init->supervisor.fd, true, init->supervisor.out.len > 0);
    watch(set, children, true, false);
    LIST_FOREACH (listener, &init->listeners, entry)
        watch(set, listener->fd, init->supervisor.out.len < MAX_BACKLOG, false);
    LIST_FOREACH (process, &init->processes, entry)
        watch(set, process->starter.fd, true, false);
}

static void hear_children(struct init *init, const struct pollfd *children)
{
    struct signalfd_siginfo unused;
    if (children->revents && read(children->fd, &unused, sizeof unused) > 0)
        process_reap(init);
}

static bool dispatch(struct init *init, const struct pollfd *set, struct error *err)
{
    const struct pollfd *ready = set + 2;
    for (struct listener *at = LIST_FIRST(&init->listeners), *next; at; at = next, ready++) {
        next = LIST_NEXT(at, entry);
        if (ready->revents & POLLIN)
            broker_serve(init, at);
        else if (ready->revents & POLLHUP)
            broker_forget(init, at);
    }
    struct process *process;
    LIST_FOREACH (process, &init->processes, entry)
        if ((ready++)->revents)
            process_hear(init, process);

    /* The supervisor first: an exec is judged by the rules that were acknowledged before it. But
     * a spare that has died must not be given the first command. */
    bool only_spare = init->spare && LIST_EMPTY(&init->processes);
    if (only_spare)
        hear_children(init, &set[1]);
    if ((set[0].revents & ~POLLOUT) && !hear_supervisor(init, err))
        return false;
    if (!only_spare)
        hear_children(init, &set[1]);
    return true;
}

static int watch_children(void)
{
    sigset_t set;
    sigemptyset(&set);
    sigaddset(&set, SIGCHLD);
    return sigprocmask(SIG_BLOCK, &set, NULL) < 0 ? -1 : signalfd(-1, &set, SFD_CLOEXEC);
}

/* Of two time-outs, where -1 is none. */
static int sooner(int a, int b)
{
    return a < 0 || (b >= 0 && b < a) ? b : a;
}

void loop_run(struct init *init, struct error *err)
{
    scoped_fd int children = watch_children();
    if (children < 0) {
        error_set_errno(err, "sandbox_failed", "cannot watch for children");
        return;
    }
    if (!build(init, err) || !obey_all(init, err)) /* what came in behind the certificates */
        return;

    int64_t release_at = clock_ms(CLOCK_MONOTONIC) + RELEASE_HOST_MS;
    scoped_buf struct buf set = { 0 };
    do {
        int timeout = sooner(broker_retry(init), sooner(execs_advance(init), freeze_advance(init)));
        if (init->host_mounts >= 0 && clock_ms(CLOCK_MONOTONIC) >= release_at)
            close_fd(&init->host_mounts);
        if (init->host_mounts >= 0 && timeout < 0)
            timeout = RELEASE_HOST_MS;
        wire_flush(&init->supervisor);
        watch_all(init, children, &set);
        poll((struct pollfd *)set.data, set.len / sizeof(struct pollfd), timeout);
    } while (dispatch(init, (struct pollfd *)set.data, err));
}
