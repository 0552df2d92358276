/* A sandbox's life, as its supervisor sees it: above all, how it ends. */
#include "supervisor/supervisor.h"

#include <signal.h>

#include "base/clock.h"
#include "base/file.h"
#include "sandbox/messages.h"
#include "supervisor/session.h"

enum {
    WALL_TIME_GRACE_MS = 2000,
    KILL_PATIENCE_MS = 5000, /* before init, too, is given up on */
    LINGER_MS = 5000,        /* for what the workload sent just before it ended */
    LINGER_CHECK_MS = 10,
};

static const char wall_time[] = "wall_time";

static void set_deadline(struct supervisor *sup, uint64_t ms)
{
    event_add(sup->deadline, &(struct timeval){ (time_t)(ms / 1000), (long)(ms % 1000 * 1000) });
}

static void kill_all(struct supervisor *sup)
{
    sup->killing = true;
    inside_tell(sup, INIT_KILL_ALL, NO_BODY, -1);
    set_deadline(sup, KILL_PATIENCE_MS);
}

static void on_deadline(evutil_socket_t fd, short what, void *arg)
{
    struct supervisor *sup = arg;
    if (sup->ended)
        supervisor_try_exit(sup);
    else if (sup->killing)
        supervisor_end(sup, EXIT_SIGNAL + SIGKILL, NULL);
    else if (sup->end_reason)
        kill_all(sup);
    else
        supervisor_stop(sup, wall_time, WALL_TIME_GRACE_MS);
}

void supervisor_set_wall_time(struct supervisor *sup)
{
    if (sup->policy->wall_time_ms > 0)
        set_deadline(sup, sup->policy->wall_time_ms);
}

void supervisor_stop(struct supervisor *sup, const char *reason, uint32_t grace_ms)
{
    /* Asking again can shorten the grace to nothing, but never prolongs it. */
    if (sup->ended || sup->killing || (sup->end_reason && grace_ms > 0))
        return;
    sup->end_reason = sup->end_reason ?: reason;
    if (grace_ms == 0) {
        kill_all(sup);
        return;
    }
    inside_tell(sup, INIT_SIGNAL, NUMBERS(MAIN_PROCESS, SIGTERM, true), -1);
    inside_tell(sup, INIT_SIGNAL, NUMBERS(MAIN_PROCESS, SIGCONT, true), -1);
    set_deadline(sup, grace_ms);
}

void supervisor_fail(struct supervisor *sup, const struct error *err)
{
    if (!sup->failure.code[0])
        sup->failure = *err;
    if (sup->last_process > 0) /* otherwise there is nobody to tell yet */
        supervisor_end(sup, EXIT_CORDON, &sup->failure);
}

static void tell_node(struct supervisor *sup, const json_t *outcome)
{
    scoped_json json_t *end = json_copy((json_t *)outcome);
    json_object_set_new(end, "time", json_integer(clock_ms(CLOCK_REALTIME)));
    if (sup->policy)
        json_object_set_new(end, "digest", json_string(sup->policy->digest));
    scoped_buf struct buf text = { 0 };
    json_write(&text, end);
    /* The file is for a node that is down, or that dies before it has read this. */
    (void)!file_write_fd(sup->end_file, text.data, text.len);
    if (sup->node)
        link_send(sup->node, SUPERVISOR_ENDED, buf_view(&text), NULL, 0);
}

void supervisor_end(struct supervisor *sup, uint32_t code, const struct error *err)
{
    if (sup->ended)
        return;
    sup->ended = true;
    sup->linger_until = clock_ms(CLOCK_MONOTONIC) + LINGER_MS;
    const char *reason = sup->end_reason ?: err ? "failed" : "exit";
    if (sup->end_reason == wall_time)
        code = EXIT_WALL_TIME;
    scoped_json json_t *outcome = json_pack("{s:s, s:i, s:o*}", "reason", reason, "code", (int)code,
                                            "error", err ? json_from_error(err) : NULL);

    /* In this order, so that whoever hears of the end finds the ports free, the output complete and
     * the node informed. Tearing the sandbox down can wait for all of that. */
    if (sup->publish)
        publish_stop_listening(sup->publish);
    if (sup->audit)
        audit_flush(sup->audit);
    sessions_drain(sup);
    tell_node(sup, outcome);
    sessions_finish(sup, outcome);
    link_free(move_ptr(&sup->init));
    close_fd(&sup->lifeline);
    supervisor_try_exit(sup);
}

void supervisor_try_exit(struct supervisor *sup)
{
    if (!sup->ended || !LIST_EMPTY(&sup->sessions))
        return;
    bool busy = (sup->egress && egress_busy(sup->egress)) ||
                (sup->publish && publish_busy(sup->publish)) ||
                (sup->node && link_backlog(sup->node));
    if (!busy || clock_ms(CLOCK_MONOTONIC) >= sup->linger_until)
        _exit(EXIT_SUCCESS);
    set_deadline(sup, LINGER_CHECK_MS);
}

void supervisor_run(int fds[FORK_FDS])
{
    static struct supervisor sup = { .dns_udp = -1, .dns_tcp = -1, .end_file = -1 };
    sup.loop = event_base_new();
    if (!sup.loop)
        _exit(EXIT_FAILURE);
    sup.lifeline = fds[FORK_LIFELINE];
    sup.deadline = evtimer_new(sup.loop, on_deadline, &sup);
    control_open(&sup, fds[FORK_NODE]);
    inside_open(&sup, fds[FORK_INIT]);

    struct error err;
    if (!confine_supervisor(&err))
        supervisor_fail(&sup, &err);
    event_base_dispatch(sup.loop);
    _exit(EXIT_FAILURE);
}
