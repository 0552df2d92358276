/* The supervisor's side of sandbox/messages.h. Init is inside the wall, and is believed only about
 * its own sandbox. */
#include "supervisor/inside.h"

#include <malloc.h>

#include "base/alloc.h"
#include "base/text.h"
#include "policy/network.h"
#include "sandbox/messages.h"
#include "supervisor/commands.h"
#include "supervisor/hook.h"
#include "supervisor/session.h"
#include "supervisor/setup.h"

struct inside {
    uint32_t last_freeze;
    void (*on_frozen)(struct supervisor *sup);
    json_t *usage;
};

void inside_tell(const struct supervisor *sup, uint16_t type, struct cursor body, int fd)
{
    if (sup->init)
        link_send(sup->init, type, body, &fd, fd >= 0);
    else
        close_fd(&fd);
}

void inside_watch_programs(const struct supervisor *sup)
{
    scoped_strv struct strv patterns = { 0 };
    scoped_buf struct buf body = { 0 };
    network_binaries(sup->policy->network, &patterns);
    if (patterns.len == 0)
        return;
    buf_put_strv(&body, &patterns);
    inside_tell(sup, INIT_WATCH, buf_view(&body), -1);
}

void inside_freeze(struct supervisor *sup, bool frozen, void (*done)(struct supervisor *sup))
{
    sup->inside->on_frozen = done;
    inside_tell(sup, INIT_FREEZE, NUMBERS(++sup->inside->last_freeze, frozen), -1);
}

static bool on_frozen(struct supervisor *sup, struct frame *frame)
{
    uint32_t id;
    if (!cursor_u32(&frame->body, &id))
        return false;
    if (id == sup->inside->last_freeze && sup->inside->on_frozen)
        move_ptr (&sup->inside->on_frozen)(sup);
    return true;
}

json_t *inside_usage(const struct supervisor *sup)
{
    return sup->inside->usage;
}

static const struct {
    const char *member, *limit;
} counters[COUNTER_COUNT] = {
    [COUNTER_OOM_KILLS] = { "oom_kills", "memory" },
    [COUNTER_REFUSED_FORKS] = { "refused_forks", "pids" },
};

const char *inside_limit_hit(const struct supervisor *sup)
{
    for (size_t i = 0; i < COUNTER_COUNT; i++)
        if (json_object_get(sup->inside->usage, counters[i].member))
            return counters[i].limit;
    return NULL;
}

static bool on_usage(struct supervisor *sup, struct frame *frame)
{
    struct usage usage;
    if (!cursor_copy(&frame->body, &usage, sizeof usage))
        return false;
    json_decref(sup->inside->usage);
    sup->inside->usage =
        json_pack("{s:I, s:I, s:I}", "cpu_user_ms", (json_int_t)usage.user_ms, "cpu_system_ms",
                  (json_int_t)usage.system_ms, "peak_memory_bytes", (json_int_t)usage.peak_bytes);
    for (size_t i = 0; i < COUNTER_COUNT; i++)
        if (usage.counters[i] > 0)
            json_object_set_new(sup->inside->usage, counters[i].member,
                                json_integer((json_int_t)usage.counters[i]));
    return true;
}

static bool on_ready(struct supervisor *sup, struct frame *frame)
{
    if (sup->dns_udp >= 0 || frame->fds[1] < 0)
        return false;
    sup->dns_udp = move_fd(&frame->fds[0]);
    sup->dns_tcp = move_fd(&frame->fds[1]);
    network_serve(sup);
    return true;
}

static bool on_want_trust(struct supervisor *sup, struct frame *frame)
{
    const char *recipe;
    struct error err;
    if (!cursor_string(&frame->body, &recipe))
        return false;
    if (!trust_provide(sup, recipe, &err))
        supervisor_fail(sup, &err);
    return true;
}

static bool on_failed(struct supervisor *sup, struct frame *frame)
{
    struct error err;
    if (!cursor_error(&frame->body, &err))
        return false;
    supervisor_fail(sup, &err);
    return true;
}

static bool on_process(struct supervisor *sup, struct frame *frame)
{
    uint32_t id, value = 0;
    struct error err;
    if (!cursor_u32(&frame->body, &id))
        return false;
    if (id == SETUP_PROCESS)
        return setup_on_process(sup, frame);
    if ((frame->type != INIT_STOPPED && !cursor_u32(&frame->body, &value)) ||
        (frame->type == INIT_NOT_STARTED && !cursor_error(&frame->body, &err)))
        return false;
    struct session *session = session_find(sup, id);
    if (!session)
        return false;
    if (frame->type == INIT_STARTED)
        return session_started(session, value, frame->fds);
    if (frame->type == INIT_STOPPED)
        session_stopped(session);
    else
        session_exited(session, value, frame->type == INIT_NOT_STARTED ? &err : NULL);
    return true;
}

static bool on_terminal(struct supervisor *sup, struct frame *frame)
{
    uint32_t id;
    struct session *session = cursor_u32(&frame->body, &id) ? session_find(sup, id) : NULL;
    return session && session_hear_terminal(session, frame->body);
}

/* A setup's output is the main session's standard error. */
static bool on_rest(struct supervisor *sup, struct frame *frame)
{
    uint32_t id, end;
    if (!cursor_u32(&frame->body, &id) || !cursor_u32(&frame->body, &end))
        return false;
    struct session *session = session_find(sup, id == SETUP_PROCESS ? MAIN_PROCESS : id);
    if (session)
        session_hear_rest(session, id == SETUP_PROCESS ? END_STDERR : end, frame->body);
    return true;
}

static void actor_free(struct actor *actor)
{
    strv_free(&actor->programs);
}

static bool cursor_actor(struct cursor *in, struct actor *ret)
{
    return cursor_u32(in, &ret->pid) && cursor_strv(in, &ret->programs);
}

static bool on_program(struct supervisor *sup, struct frame *frame)
{
    const char *path;
    uint32_t check = PIN_SAME;
    if ((frame->type == INIT_PINNED && !cursor_u32(&frame->body, &check)) ||
        !cursor_string(&frame->body, &path))
        return false;
    if (frame->type == INIT_PROGRAM)
        check = pins_check(&sup->pins, path, frame->fds[0]);
    if (check == PIN_SAME || sup->program_fault)
        return true;
    scoped_free char *shown = text_escaped(path);
    sup->program_fault = xasprintf(check == PIN_CHANGED ? "%s has changed since its first use"
                                                        : "%s is one program too many to pin",
                                   shown);
    return true;
}

static bool on_connect(struct supervisor *sup, struct frame *frame)
{
    struct cursor *in = &frame->body;
    scoped_free char *fault = move_ptr(&sup->program_fault);
    struct dial dial = { .program_fault = fault };
    uint32_t port, blocking;
    bool sensible = sup->egress && cursor_u32(in, &dial.id) &&
                    cursor_copy(in, &dial.address, sizeof dial.address) && cursor_u32(in, &port) &&
                    cursor_u32(in, &blocking) && cursor_actor(in, &dial.actor);
    if (sensible) {
        dial.port = (uint16_t)port;
        dial.blocking = blocking;
        egress_connect(sup->egress, &dial);
    }
    actor_free(&dial.actor);
    return sensible;
}

static bool on_connection(struct supervisor *sup, struct frame *frame)
{
    uint32_t id;
    if (!cursor_u32(&frame->body, &id))
        return false;
    if (frame->type == INIT_JOINED && sup->egress)
        egress_joined(sup->egress, id, move_fd(&frame->fds[0]));
    else if (frame->type == INIT_DIALLED)
        network_dialled(sup, id, move_fd(&frame->fds[0]));
    return true;
}

static bool on_ports(struct supervisor *sup, struct frame *frame)
{
    if (sup->node)
        link_send(sup->node, SUPERVISOR_PORTS, frame->body, NULL, 0);
    return true;
}

static bool on_refused(struct supervisor *sup, struct frame *frame)
{
    struct cursor *in = &frame->body;
    scoped(actor_free) struct actor actor = { 0 };
    const char *operation, *path, *rule, *detail;
    if (!sup->audit || !cursor_actor(in, &actor) || !cursor_string(in, &operation) ||
        !cursor_string(in, &path) || !cursor_string(in, &rule) || !cursor_string(in, &detail))
        return false;
    if (!hook_on_refusal(sup, path))
        audit_file_refusal(sup->audit, &actor, operation, path, rule, detail);
    return true;
}

static bool on_exec(struct supervisor *sup, struct frame *frame)
{
    uint32_t id;
    scoped(actor_free) struct actor actor = { 0 };
    if (!cursor_u32(&frame->body, &id))
        return false;
    if (frame->type == INIT_EXEC)
        return cursor_actor(&frame->body, &actor) && commands_on_exec(sup, id, &actor, frame->body);
    commands_on_gone(sup, id);
    return true;
}

static bool on_frame(void *sup, struct frame *frame)
{
    static bool (*const handlers[])(struct supervisor *, struct frame *) = {
        [INIT_READY] = on_ready,        [INIT_FAILED] = on_failed,
        [INIT_STARTED] = on_process,    [INIT_NOT_STARTED] = on_process,
        [INIT_STOPPED] = on_process,    [INIT_EXITED] = on_process,
        [INIT_CONNECT] = on_connect,    [INIT_JOINED] = on_connection,
        [INIT_DIALLED] = on_connection, [INIT_PORTS] = on_ports,
        [INIT_REFUSED] = on_refused,    [INIT_WANT_TRUST] = on_want_trust,
        [INIT_PROGRAM] = on_program,    [INIT_FROZEN] = on_frozen,
        [INIT_USAGE] = on_usage,        [INIT_EXEC] = on_exec,
        [INIT_EXEC_GONE] = on_exec,     [INIT_TERMINAL] = on_terminal,
        [INIT_PINNED] = on_program,     [INIT_REST] = on_rest,
    };
    return frame->type < ARRAY_LEN(handlers) && handlers[frame->type] &&
           handlers[frame->type](sup, frame);
}

static void on_closed(void *owner)
{
    struct supervisor *sup = owner;
    struct error err;
    link_free(move_ptr(&sup->init));
    error_set(&err, "sandbox_failed", "the sandbox's init has gone");
    supervisor_fail(sup, &err);
}

/* The trust files are many times the size of all else that an idle supervisor holds. */
void inside_trim(void *owner)
{
    struct supervisor *sup = owner;
    if (!sup->trust_in_flight || !sup->init || link_backlog(sup->init) > 0)
        return;
    sup->trust_in_flight = false;
    link_trim(sup->init);
    malloc_trim(0);
}

void inside_open(struct supervisor *sup, int fd)
{
    static const struct link_handlers handlers = { on_frame, on_closed, inside_trim };
    sup->inside = xnew(struct inside);
    sup->init = link_new(sup->loop, fd, &handlers, sup);
}
