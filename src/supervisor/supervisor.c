/* A sandbox's life, as its supervisor sees it: above all, how it ends. */
#include "supervisor/supervisor.h"

#include <poll.h>
#include <signal.h>
#include <string.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/file.h"
#include "base/loop.h"
#include "proxy/audit.h"
#include "sandbox/messages.h"
#include "supervisor/hook.h"
#include "supervisor/inside.h"
#include "supervisor/session.h"
#include "supervisor/setup.h"

enum {
    WALL_TIME_GRACE_MS = 2000,
    KILL_PATIENCE_MS = 5000, /* before init, too, is given up on */
    LINGER_MS = 5000,        /* for what the workload sent just before it ended */
    LINGER_CHECK_MS = 10,
    LAUNCH_HEAP = 32 << 10,
    YIELD_MS = 1, /* so that the client can exit before the teardown takes the CPU */
};

static const char wall_time[] = "wall_time";

static void set_deadline(struct supervisor *sup, uint64_t ms)
{
    loop_after(sup->deadline, (long)ms);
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
    sup->end_reason = sup->end_reason ?: xstrdup(reason);
    if (grace_ms == 0 || sup->held) { /* what is frozen cannot answer, and must not be thawed */
        kill_all(sup);
        return;
    }
    uint32_t process = sup->setup ? SETUP_PROCESS : MAIN_PROCESS;
    inside_tell(sup, INIT_SIGNAL, NUMBERS(process, SIGTERM, true), -1);
    inside_tell(sup, INIT_SIGNAL, NUMBERS(process, SIGCONT, true), -1);
    set_deadline(sup, grace_ms);
}

void supervisor_condemn(struct supervisor *sup, const char *reason, const struct error *why)
{
    if (sup->ended || sup->condemned)
        return;
    sup->condemned = true;
    sup->failure = *why;
    free(move_ptr(&sup->end_reason)); /* a stop that is under way must not hide this */
    sup->end_reason = xstrdup(reason);
    kill_all(sup);
    scoped_json json_t *finding =
        json_pack("{s:s, s:o, s:b, s:s}", "kind", "finding", "title", json_escaped(why->message),
                  "allowed", false, "rule", reason);
    if (sup->audit)
        (void)!audit_note(sup->audit, finding);
}

void supervisor_fail(struct supervisor *sup, const struct error *err)
{
    if (!sup->failure.code[0])
        sup->failure = *err;
    if (sup->last_process > 0) /* otherwise there is nobody to tell yet */
        supervisor_end(sup, EXIT_CORDON, &sup->failure);
}

static void describe_end(const struct supervisor *sup, const json_t *outcome, struct buf *out)
{
    scoped_json json_t *end = json_copy((json_t *)outcome);
    json_object_set_new(end, "time", json_integer(clock_ms(CLOCK_REALTIME)));
    if (sup->policy) {
        json_object_set_new(end, "digest", json_string(sup->policy->digest));
        json_object_set_new(end, "revision", json_integer(sup->revision));
    }
    if (sup->audit)
        json_object_set_new(end, "audit", audit_head(sup->audit));
    json_object_set(end, "usage", inside_usage(sup));
    json_write(out, end);
}

/* For a node that is down, or that dies before it has read what it was sent. */
static void write_end_file(struct supervisor *sup, const struct buf *end)
{
    scoped_fd int file = move_fd(&sup->end_file);
    (void)!file_write_fd(file, end->data, end->len);
}

void supervisor_end(struct supervisor *sup, uint32_t code, const struct error *err)
{
    if (sup->ended)
        return;
    sup->ended = true;
    sup->linger_until = clock_ms(CLOCK_MONOTONIC) + LINGER_MS;
    /* A command that has succeeded has coped with whatever limit it met. */
    const char *limit = code != 0 ? inside_limit_hit(sup) : NULL;
    const char *reason = sup->end_reason ?: err ? "failed" : limit ?: "exit";
    if (strcmp(reason, wall_time) == 0)
        code = EXIT_WALL_TIME;
    if (sup->condemned) {
        code = EXIT_CORDON;
        err = &sup->failure;
    }
    scoped_json json_t *outcome = json_pack("{s:s, s:i, s:o*}", "reason", reason, "code", (int)code,
                                            "error", err ? json_from_error(err) : NULL);

    /* In this order, so that whoever hears of the end finds the ports free, the output complete and
     * the node informed. Tearing the sandbox down can wait for all of that. */
    network_stop_listening(sup);
    approvals_end(sup);
    scoped_json json_t *notice = hook_conclude(sup);
    if (sup->audit)
        audit_end(sup->audit);
    sessions_drain(sup);
    setup_end(sup, code);
    scoped_buf struct buf end = { 0 };
    describe_end(sup, outcome, &end);
    if (sup->node)
        link_send(sup->node, SUPERVISOR_ENDED, buf_view(&end), NULL, 0);
    else
        write_end_file(sup, &end);
    json_object_set(outcome, "notice", notice);
    sessions_finish(sup, outcome);

    poll(NULL, 0, YIELD_MS);
    write_end_file(sup, &end);
    link_free(move_ptr(&sup->init));
    close_fd(&sup->lifeline);
    supervisor_try_exit(sup);
}

void supervisor_try_exit(struct supervisor *sup)
{
    if (!sup->ended || !LIST_EMPTY(&sup->sessions))
        return;
    bool busy = network_busy(sup) || (sup->node && link_backlog(sup->node));
    if (!busy || clock_ms(CLOCK_MONOTONIC) >= sup->linger_until)
        _exit(EXIT_SUCCESS);
    set_deadline(sup, LINGER_CHECK_MS);
}

/* A process that has just been forked takes a page fault for nearly every function that it calls
 * and every block that it allocates. A spare has time for them, and a launch does not. */
static void warm_up(void)
{
    static const char text[] = "{\"version\":1,\"network_policies\":{},\"filesystem_policy\":"
                               "{\"workdir\":\"/\",\"home\":\"/\",\"read_only\":[\"/\"]}}";
    struct error unheard;
    scoped_free char *heap = xreallocarray(NULL, LAUNCH_HEAP, 1);
    explicit_bzero(heap, LAUNCH_HEAP);
    policy_free(policy_load(cursor_of(text), &unheard));

    struct audit *audit = audit_new(-1, &(struct audit_source){ "", "", "" });
    (void)!audit_launch(audit, &(struct strv){ (char *[]){ "", NULL }, 1 });
    scoped_json json_t *outcome =
        json_pack("{s:i, s:o}", "code", 0, "refusals", audit_refusals(audit));
    json_object_set_new(outcome, "audit", audit_head(audit));
    scoped_buf struct buf end = { 0 };
    json_write(&end, outcome);
    audit_free(audit);
}

void supervisor_run(int fds[FORK_FDS])
{
    static struct supervisor sup = { .dns_udp = -1, .dns_tcp = -1, .end_file = -1 };
    sup.loop = event_base_new();
    if (!sup.loop)
        _exit(EXIT_FAILURE);
    sup.lifeline = fds[FORK_LIFELINE];
    sup.deadline = loop_timer(sup.loop, on_deadline, &sup);
    control_open(&sup, fds[FORK_NODE]);
    inside_open(&sup, fds[FORK_INIT]);

    struct error err;
    if (!confine_supervisor(&err))
        supervisor_fail(&sup, &err);
    warm_up();
    event_base_dispatch(sup.loop);
    _exit(EXIT_FAILURE);
}
