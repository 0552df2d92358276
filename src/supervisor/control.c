/* The supervisor's side of protocol.h. */
#include <string.h>
#include <sys/socket.h>

#include "base/alloc.h"
#include "proxy/audit.h"
#include "sandbox/messages.h"
#include "supervisor/inside.h"
#include "supervisor/session.h"
#include "supervisor/setup.h"
#include "supervisor/supervisor.h"

json_t *control_status(const struct supervisor *sup)
{
    return json_pack("{s:i, s:s, s:s, s:i, s:I, s:b, s:o*}", "pid", getpid(), "name", sup->name,
                     "digest", sup->policy->digest, "revision", sup->revision, "provider_revision",
                     (json_int_t)keyring_revision(sup->keyring), "held", sup->frozen, "audit",
                     sup->audit ? audit_head(sup->audit) : NULL);
}

void control_acknowledge(struct supervisor *sup)
{
    if (!sup->node || !sup->policy)
        return;
    scoped_json json_t *status = control_status(sup);
    link_send_json(sup->node, SUPERVISOR_LOADED, status, NULL, 0);
}

/* The digest is of the very bytes that are enforced; nothing is added to them here. */
static bool enforce(struct supervisor *sup, const char *identity, const char *settings,
                    const char *policy, const char *layers, int *fds, struct error *err)
{
    sup->settings = json_parse(cursor_of(settings), err);
    sup->policy = sup->settings ? reload_read_policy(policy, layers, err) : NULL;
    if (!sup->policy || !trust_load(sup, err))
        return false;
    sup->policy_text = xstrdup(policy);
    memcpy(sup->first_digest, sup->policy->digest, DIGEST_SIZE);
    inside_watch_programs(sup);
    struct audit_source source = { sup->name, identity, sup->policy->digest, sup->revision };
    sup->audit = audit_new(move_fd(&fds[LOAD_AUDIT]), &source);
    audit_rotate_with(sup->audit, move_fd(&fds[LOAD_AUDIT_SECOND]),
                      json_get_integer(sup->settings, "audit_budget"));
    sup->spiffe_id = xstrdup(identity);
    network_serve(sup);
    return commands_load(sup, err) && network_listen(sup, err);
}

static bool load(struct supervisor *sup, struct frame *frame)
{
    const char *name, *identity, *settings, *policy, *layers;
    struct cursor *in = &frame->body;
    if (sup->name || !cursor_string(in, &name) || !cursor_string(in, &identity) ||
        !cursor_string(in, &settings) || !cursor_string(in, &policy) ||
        !cursor_string(in, &layers) || !cursor_u32(in, &sup->revision) ||
        !cursor_copy(in, sup->proof, PROOF_SIZE) || frame->fds[LOAD_FDS - 1] < 0)
        return false;
    sup->name = xstrdup(name);
    sup->log.fd = move_fd(&frame->fds[LOAD_OUTPUT]);
    sup->end_file = move_fd(&frame->fds[LOAD_END]);
    door_open(sup, move_fd(&frame->fds[LOAD_CONTROL]));

    struct error err;
    if (enforce(sup, identity, settings, policy, layers, frame->fds, &err))
        control_acknowledge(sup);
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
    control_acknowledge(sup);
    return true;
}

static bool admit(const struct supervisor *sup, struct error *err)
{
    if (sup->failure.code[0]) {
        *err = sup->failure;
        return false;
    }
    if (sup->ended || sup->end_reason) {
        error_set(err, "not_running", "%s is ending", sup->name);
        return fail_hint(err, "start it again with `cordon start %s`", sup->name);
    }
    return true;
}

bool control_spawn(struct supervisor *sup, uint32_t id, const struct spawn *spawn,
                   int fds[SPAWN_MAX_FDS], struct error *err)
{
    if (!audit_launch(sup->audit, &spawn->argv)) {
        error_set(err, "audit_failed", "cannot write to the audit log, so nothing may start");
        return fail_hint(err, "make room on the disk that holds Cordon's state");
    }
    scoped_buf struct buf body = { 0 };
    buf_put_u32(&body, id);
    buf_put_string(&body, sup->first_digest);
    buf_put_spawn(&body, spawn);
    int given[SPAWN_MAX_FDS] = { move_fd(&fds[0]), move_fd(&fds[1]) };
    link_send(sup->init, INIT_SPAWN, buf_view(&body), given, (given[0] >= 0) + (given[1] >= 0));
    return true;
}

static bool run(struct supervisor *sup, struct frame *frame)
{
    uint32_t flags;
    scoped_strv struct strv notices = { 0 };
    scoped_spawn struct spawn spawn = { 0 };
    strv_add_all(&spawn.env, &sup->env);
    if (!sup->name || !cursor_u32(&frame->body, &flags) || !cursor_strv(&frame->body, &notices) ||
        !cursor_spawn(&frame->body, &spawn) || frame->fds[0] < 0)
        return false;

    struct error err;
    uint32_t id = ++sup->last_process;
    bool after_setup = id == MAIN_PROCESS && sup->setup;
    bool admitted =
        admit(sup, &err) && (after_setup || control_spawn(sup, id, &spawn, &frame->fds[1], &err));
    struct session *session =
        session_new(sup, id, flags, &spawn.settings, &notices, move_fd(&frame->fds[0]));
    if (!admitted) {
        session_exited(session, EXIT_CORDON, &err);
    } else if (id == MAIN_PROCESS) {
        supervisor_set_wall_time(sup);
        if (after_setup)
            setup_precede(sup, &spawn, &frame->fds[1]);
        sup->env = spawn.env;
        spawn.env = (struct strv){ 0 };
    }
    return true;
}

static bool attach(struct supervisor *sup, struct frame *frame)
{
    if (frame->fds[0] >= 0 && !sup->ended && session_find(sup, MAIN_PROCESS))
        session_attach(session_find(sup, MAIN_PROCESS), move_fd(&frame->fds[0]));
    return true;
}

static bool stop(struct supervisor *sup, struct frame *frame)
{
    uint32_t grace_ms;
    const char *reason;
    struct error why;
    if (!cursor_u32(&frame->body, &grace_ms))
        return false;
    if (!cursor_string(&frame->body, &reason))
        reason = "stopped";
    if (cursor_error(&frame->body, &why))
        supervisor_condemn(sup, reason, &why);
    else
        supervisor_stop(sup, reason, grace_ms);
    return true;
}

static bool list_ports(struct supervisor *sup, struct frame *frame)
{
    control_acknowledge(sup); /* whoever asks may want the audit log's head, too */
    inside_tell(sup, INIT_LIST_PORTS, NO_BODY, -1);
    return true;
}

static void on_hold_applied(struct supervisor *sup)
{
    sup->frozen = sup->held;
    control_acknowledge(sup);
}

static bool hold(struct supervisor *sup, struct frame *frame)
{
    uint32_t held;
    if (!cursor_u32(&frame->body, &held))
        return false;
    if (sup->held != (held != 0)) {
        sup->held = held;
        inside_freeze(sup, sup->held, on_hold_applied);
    }
    return true;
}

static bool note(struct supervisor *sup, struct frame *frame)
{
    struct error malformed;
    scoped_json json_t *said = json_parse(frame->body, &malformed);
    if (said && sup->audit)
        (void)!audit_note(sup->audit, said);
    return said != NULL;
}

static bool on_frame(void *sup, struct frame *frame)
{
    static bool (*const handlers[])(struct supervisor *, struct frame *) = {
        [SUPERVISOR_LOAD] = load,
        [SUPERVISOR_RUN] = run,
        [SUPERVISOR_ATTACH] = attach,
        [SUPERVISOR_STOP] = stop,
        [SUPERVISOR_LIST_PORTS] = list_ports,
        [SUPERVISOR_KEYRING] = load_keyring,
        [SUPERVISOR_RELOAD] = reload_on_frame,
        [SUPERVISOR_HOLD] = hold,
        [SUPERVISOR_PEER] = network_on_peer,
        [SUPERVISOR_IDENTITY] = identity_on_frame,
        [SUPERVISOR_AUDIT] = note,
        [SUPERVISOR_APPROVAL] = approvals_on_frame,
        [SUPERVISOR_OPA] = network_on_opa,
        [SUPERVISOR_SETUP] = setup_on_frame,
        [SUPERVISOR_VIGIL] = vigil_on_frame,
        [SUPERVISOR_LOOPBACK] = network_on_loopback,
        [SUPERVISOR_VISITOR] = network_on_visitor,
    };
    return frame->type < ARRAY_LEN(handlers) && handlers[frame->type] &&
           handlers[frame->type](sup, frame);
}

static void on_closed(void *owner)
{
    struct supervisor *sup = owner;
    if (sup->last_process == 0)
        _exit(EXIT_SUCCESS); /* a spare that is not wanted after all */
    link_free(move_ptr(&sup->node));
    vigil_begin(sup);
}

void control_open(struct supervisor *sup, int fd)
{
    static const struct link_handlers handlers = { on_frame, on_closed };
    sup->node = link_new(sup->loop, fd, &handlers, sup);
}
