/* The supervisor's side of protocol.h. */
#include <string.h>
#include <sys/socket.h>

#include "base/alloc.h"
#include "sandbox/messages.h"
#include "supervisor/session.h"
#include "supervisor/supervisor.h"

static void acknowledge(const struct supervisor *sup)
{
    scoped_json json_t *status = json_pack(
        "{s:i, s:s, s:i, s:I}", "pid", getpid(), "digest", sup->policy->digest, "revision",
        sup->revision, "provider_revision", (json_int_t)keyring_revision(sup->keyring));
    link_send_json(sup->node, SUPERVISOR_LOADED, status, NULL, 0);
}

/* Only the node's user can reach this socket: it is in a directory of that user's alone. */
static void on_new_node(evutil_socket_t listener, short what, void *arg)
{
    struct supervisor *sup = arg;
    scoped_fd int fd = accept4(listener, NULL, NULL, SOCK_CLOEXEC);
    if (fd >= 0 && sup->node)
        link_poll(sup->node); /* for its last words */
    if (fd < 0 || sup->ended || !sup->policy)
        return;
    link_free(sup->node); /* the new one holds the lock, so this one is on its way out */
    control_open(sup, move_fd(&fd));
    acknowledge(sup);
    approvals_greet(sup);
}

static struct cursor view_of(const char *text)
{
    return (struct cursor){ text, strlen(text) };
}

/* The digest is of the very bytes that are enforced; nothing is added to them here. */
static bool enforce(struct supervisor *sup, const char *identity, const char *settings,
                    const char *policy, int *audit_fd, struct error *err)
{
    sup->settings = json_parse(view_of(settings), err);
    sup->policy = sup->settings ? policy_load(view_of(policy), err) : NULL;
    if (!sup->policy || !trust_load(sup, err))
        return false;
    inside_watch_programs(sup);
    struct audit_source source = { sup->name, identity, sup->policy->digest, sup->revision };
    sup->audit = audit_new(move_fd(audit_fd), &source);
    sup->spiffe_id = xstrdup(identity);
    network_serve(sup);
    return commands_load(sup, err) && network_listen(sup, err);
}

static bool load(struct supervisor *sup, struct frame *frame)
{
    const char *name, *identity, *settings, *policy;
    struct cursor *in = &frame->body;
    if (sup->name || !cursor_string(in, &name) || !cursor_string(in, &identity) ||
        !cursor_string(in, &settings) || !cursor_string(in, &policy) ||
        !cursor_u32(in, &sup->revision) || frame->fds[LOAD_FDS - 1] < 0)
        return false;
    sup->name = xstrdup(name);
    sup->log.fd = move_fd(&frame->fds[LOAD_OUTPUT]);
    sup->end_file = move_fd(&frame->fds[LOAD_END]);
    int control = move_fd(&frame->fds[LOAD_CONTROL]);
    event_add(event_new(sup->loop, control, EV_READ | EV_PERSIST, on_new_node, sup), NULL);

    struct error err;
    if (enforce(sup, identity, settings, policy, &frame->fds[LOAD_AUDIT], &err))
        acknowledge(sup);
    else
        supervisor_fail(sup, &err);
    return true;
}

/* One that cannot be loaded may have withdrawn a secret, so the sandbox cannot go on. */
static bool load_keyring(struct supervisor *sup, struct frame *frame)
{
    struct error err;
    bool loaded = keyring_load(&sup->keyring, frame->body, &err);
    explicit_bzero((char *)frame->body.data, frame->body.len);
    if (!loaded) {
        supervisor_fail(sup, &err);
        return true;
    }
    if (sup->egress)
        egress_set_keyring(sup->egress, sup->keyring);
    if (sup->policy)
        acknowledge(sup);
    return true;
}

static bool admit(struct supervisor *sup, const struct spawn *spawn, struct error *err)
{
    if (sup->failure.code[0]) {
        *err = sup->failure;
        return false;
    }
    if (sup->ended || sup->end_reason) {
        error_set(err, "not_running", "%s is ending", sup->name);
        return fail_hint(err, "start it again with `cordon start %s`", sup->name);
    }
    if (!audit_launch(sup->audit, &spawn->argv)) {
        error_set(err, "audit_failed", "cannot write to the audit log, so nothing may start");
        return fail_hint(err, "make room on the disk that holds Cordon's state");
    }
    return true;
}

static bool run(struct supervisor *sup, struct frame *frame)
{
    uint32_t flags;
    scoped_strv struct strv notices = { 0 };
    scoped_spawn struct spawn spawn = { 0 };
    strv_foreach (variable, &sup->env)
        strv_add(&spawn.env, variable);
    if (!sup->name || !cursor_u32(&frame->body, &flags) || !cursor_strv(&frame->body, &notices) ||
        !cursor_spawn(&frame->body, &spawn) || frame->fds[0] < 0)
        return false;

    struct error err;
    uint32_t id = ++sup->last_process;
    bool admitted = admit(sup, &spawn, &err);
    if (admitted) {
        scoped_buf struct buf body = { 0 };
        buf_put_u32(&body, id);
        buf_put_string(&body, sup->policy->digest);
        buf_put_spawn(&body, &spawn);
        int fds[SPAWN_MAX_FDS] = { move_fd(&frame->fds[1]), move_fd(&frame->fds[2]) };
        link_send(sup->init, INIT_SPAWN, buf_view(&body), fds, (fds[0] >= 0) + (fds[1] >= 0));
    }
    struct session *session =
        session_new(sup, id, flags, &spawn.settings, &notices, move_fd(&frame->fds[0]));
    if (!admitted) {
        session_exited(session, EXIT_CORDON, &err);
    } else if (id == MAIN_PROCESS) {
        sup->env = spawn.env;
        spawn.env = (struct strv){ 0 };
        supervisor_set_wall_time(sup);
    }
    return true;
}

static bool on_frame(void *owner, struct frame *frame)
{
    struct supervisor *sup = owner;
    uint32_t grace_ms;
    switch (frame->type) {
    case SUPERVISOR_LOAD:
        return load(sup, frame);
    case SUPERVISOR_KEYRING:
        return load_keyring(sup, frame);
    case SUPERVISOR_PEER:
        return network_on_peer(sup, frame);
    case SUPERVISOR_IDENTITY:
        return identity_on_frame(sup, frame);
    case SUPERVISOR_APPROVAL:
        return approvals_on_frame(sup, frame);
    case SUPERVISOR_RUN:
        return run(sup, frame);
    case SUPERVISOR_ATTACH:
        if (frame->fds[0] >= 0 && !sup->ended && session_find(sup, MAIN_PROCESS))
            session_attach(session_find(sup, MAIN_PROCESS), move_fd(&frame->fds[0]));
        return true;
    case SUPERVISOR_STOP:
        if (!cursor_u32(&frame->body, &grace_ms))
            return false;
        supervisor_stop(sup, "stopped", grace_ms);
        return true;
    case SUPERVISOR_LIST_PORTS:
        inside_tell(sup, INIT_LIST_PORTS, NO_BODY, -1);
        return true;
    default:
        return false;
    }
}

static void on_closed(void *owner)
{
    struct supervisor *sup = owner;
    if (sup->last_process == 0)
        _exit(EXIT_SUCCESS); /* a spare that is not wanted after all */
    link_free(move_ptr(&sup->node));
}

void control_open(struct supervisor *sup, int fd)
{
    static const struct link_handlers handlers = { on_frame, on_closed };
    sup->node = link_new(sup->loop, fd, &handlers, sup);
}
