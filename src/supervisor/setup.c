/* The record's lock is held from before it is read until the outcome is in it, and an attempt is
 * counted before it starts. So no death, of the node, the client or this process, can lose one, and
 * a second launch waits for the first one's outcome. */
#include "supervisor/setup.h"

#include <signal.h>

#include "base/alloc.h"
#include "base/loop.h"
#include "record/setup_state.h"
#include "sandbox/messages.h"
#include "supervisor/inside.h"
#include "supervisor/session.h"

enum {
    RETRY_US = 100000, /* a lock cannot be waited for in an event loop */
};

struct setup {
    json_t *order;
    int file;
    json_t *state, *before; /* NULL until the attempt is counted */
    struct spawn workload;
    int fds[SPAWN_MAX_FDS];
    struct event *retry;
    struct buf output;
    uint32_t signal; /* that ends the wait */
};

bool setup_on_frame(struct supervisor *sup, struct frame *frame)
{
    struct error malformed;
    if (sup->setup || sup->last_process > 0 || frame->fds[0] < 0)
        return false;
    sup->setup = xnew(struct setup);
    *sup->setup = (struct setup){ json_parse(frame->body, &malformed), move_fd(&frame->fds[0]),
                                  .fds = { -1, -1 } };
    return sup->setup->order != NULL;
}

static void setup_free(struct setup **owner)
{
    struct setup *setup = *owner;
    if (!setup)
        return;
    json_decref(setup->order);
    json_decref(setup->state);
    json_decref(setup->before);
    close_fd(&setup->file);
    spawn_free(&setup->workload);
    for (size_t i = 0; i < SPAWN_MAX_FDS; i++)
        close_fd(&setup->fds[i]);
    loop_drop(&setup->retry);
    buf_free(&setup->output);
    free(setup);
}

static void say(const struct supervisor *sup, const char *text)
{
    session_say(session_find(sup, MAIN_PROCESS), cursor_of(text));
}

static bool is_done(const struct setup *setup, const json_t *state)
{
    const json_t *sees = json_object_get(setup->order, "sees");
    for (size_t i = 0; i < json_array_size(sees); i++)
        if (json_array_holds(json_object_get(state, "done"), json_array_get(sees, i)))
            return true;
    return false;
}

static bool store(const struct setup *setup, const char *outcome, json_t *code, struct error *err)
{
    json_object_set_new(setup->state, "outcome", json_string(outcome));
    json_object_set_new(setup->state, "code", code);
    if (setup_state_write(setup->file, setup->state, buf_view(&setup->output)))
        return true;
    error_set_errno(err, "state_unusable", "cannot record an attempt at setup");
    return fail_hint(err, "make room on the disk that holds Cordon's state");
}

static void start_workload(struct supervisor *sup)
{
    struct error err;
    scoped(setup_free) struct setup *setup = move_ptr(&sup->setup);
    if (!control_spawn(sup, MAIN_PROCESS, &setup->workload, setup->fds, &err))
        supervisor_end(sup, EXIT_CORDON, &err);
}

/* It has the workload's variables and limits, but no terminal and no input. Being first, it is the
 * one to wait at the gate. */
static bool start_command(struct supervisor *sup, struct error *err)
{
    struct setup *setup = sup->setup;
    struct spawn spawn = setup->workload;
    spawn.argv = (struct strv){ (char *[]){ "/bin/sh", "-c", sup->policy->setup, NULL }, 3 };
    spawn.workdir = sup->policy->setup_directory;
    spawn.settings.streams[STDIN_FILENO] = spawn.settings.streams[STDOUT_FILENO] = STDIO_PIPE;
    spawn.settings.streams[STDERR_FILENO] = STDIO_STDOUT;
    int gate[SPAWN_MAX_FDS] = { move_fd(&setup->fds[0]), -1 };
    setup->fds[0] = move_fd(&setup->fds[1]);
    setup->workload.settings.gated = false;
    bool sent = control_spawn(sup, SETUP_PROCESS, &spawn, gate, err);
    close_fd(&gate[0]);
    return sent;
}

static bool attempt(struct supervisor *sup, json_t *state, struct error *err)
{
    struct setup *setup = sup->setup;
    bool afresh = json_member_is(state, "outcome", "succeeded");
    json_int_t made = afresh ? 0 : json_get_integer(state, "attempts");
    if (made >= SETUP_MAX_ATTEMPTS) {
        error_set(err, "setup_exhausted", "setup has failed %d times, so %s was not started",
                  SETUP_MAX_ATTEMPTS, sup->name);
        return fail_hint(err,
                         "`cordon inspect %s` has its last output; once that is mended, run "
                         "`cordon setup reset`",
                         sup->name);
    }
    setup->before = json_incref(state);
    setup->state = json_deep_copy(state);
    json_object_set_new(setup->state, "attempts", json_integer(made + 1));
    scoped_free char *line =
        xasprintf("cordon: running setup, attempt %d of %d\n", (int)made + 1, SETUP_MAX_ATTEMPTS);
    say(sup, line);
    return store(setup, "running", json_null(), err) && start_command(sup, err);
}

static void take_turn(evutil_socket_t unused, short what, void *arg)
{
    struct supervisor *sup = arg;
    struct setup *setup = sup->setup;
    struct error err;
    if (setup->signal || sup->end_reason) {
        supervisor_end(sup, EXIT_SIGNAL + (setup->signal ?: SIGKILL), NULL);
        return;
    }
    /* A success is for good, so it needs no lock to be believed. */
    bool locked = !sup->held && setup_state_lock(setup->file);
    if (!locked && !sup->held && errno != EAGAIN && errno != EACCES) {
        error_set_errno(&err, "state_unusable", "cannot lock the record of setup");
        supervisor_end(sup, EXIT_CORDON, &err);
        return;
    }
    scoped_json json_t *state = setup_state_read(setup->file, NULL, &err);
    if (!sup->held && is_done(setup, state)) {
        start_workload(sup);
    } else if (!locked) {
        if (!what)
            say(sup, "cordon: waiting for another sandbox's setup\n");
        event_add(setup->retry, &(struct timeval){ 0, RETRY_US });
    } else if (!state || !attempt(sup, state, &err)) {
        supervisor_end(sup, EXIT_CORDON, &err);
    }
}

void setup_precede(struct supervisor *sup, const struct spawn *workload, int fds[SPAWN_MAX_FDS])
{
    struct setup *setup = sup->setup;
    scoped_buf struct buf copy = { 0 };
    buf_put_spawn(&copy, workload);
    (void)!cursor_spawn(&(struct cursor){ copy.data, copy.len }, &setup->workload);
    for (size_t i = 0; i < SPAWN_MAX_FDS; i++)
        setup->fds[i] = move_fd(&fds[i]);
    setup->retry = loop_timer(sup->loop, take_turn, sup);
    take_turn(-1, 0, sup);
}

static bool succeed(struct setup *setup, bool changed_home, struct error *err)
{
    json_t *done = json_object_get(setup->state, "done");
    json_array_append(done,
                      json_object_get(setup->order, changed_home ? "scope_with_home" : "scope"));
    if (json_array_size(done) > SETUP_MAX_SCOPES)
        json_array_remove(done, 0);
    bool stored = store(setup, "succeeded", json_integer(0), err);
    json_decref(move_ptr(&setup->state));
    return stored;
}

static void describe_failure(const struct supervisor *sup, uint32_t code, struct error *err)
{
    json_int_t made = json_get_integer(sup->setup->state, "attempts");
    error_set(err, "setup_failed",
              "setup ended with status %u in attempt %d of %d, so the command was not started",
              code, (int)made, SETUP_MAX_ATTEMPTS);
    error_set_hint(err, made < SETUP_MAX_ATTEMPTS
                            ? "the next launch tries again"
                            : "once that is mended, run `cordon setup reset`");
}

static void on_exit_of_command(struct supervisor *sup, uint32_t code, bool changed_home)
{
    struct error err;
    struct setup *setup = sup->setup;
    session_end_prelude(session_find(sup, MAIN_PROCESS));
    /* One that was told to stop may have done no more than leave politely. */
    if (setup->signal || sup->end_reason) {
        supervisor_end(sup, code ?: EXIT_SIGNAL + (setup->signal ?: SIGTERM), NULL);
    } else if (code != 0) {
        describe_failure(sup, code, &err);
        setup_end(sup, code);
        const char *limit = inside_limit_hit(sup);
        sup->end_reason = limit ? xstrdup(limit) : NULL;
        supervisor_end(sup, EXIT_CORDON, &err);
    } else if (succeed(setup, changed_home, &err)) {
        start_workload(sup);
    } else {
        supervisor_end(sup, EXIT_CORDON, &err);
    }
}

bool setup_on_process(struct supervisor *sup, struct frame *frame)
{
    struct setup *setup = sup->setup;
    struct error err;
    uint32_t value, changed_home;
    if (!setup || !setup->state)
        return sup->ended;
    if (frame->type == INIT_STOPPED) {
        session_stopped(session_find(sup, MAIN_PROCESS));
        return true;
    }
    if (!cursor_u32(&frame->body, &value))
        return false;
    if (frame->type == INIT_STARTED) { /* END_INPUT and END_INPUT_PEEK come first */
        session_begin_prelude(session_find(sup, MAIN_PROCESS), move_fd(&frame->fds[END_STDOUT]));
    } else if (frame->type == INIT_EXITED && cursor_u32(&frame->body, &changed_home)) {
        on_exit_of_command(sup, value, changed_home);
    } else if (frame->type == INIT_NOT_STARTED && cursor_error(&frame->body, &err)) {
        (void)!setup_state_write(setup->file, setup->before, NO_BODY); /* that was no attempt */
        json_decref(move_ptr(&setup->state));
        supervisor_end(sup, EXIT_CORDON, &err);
    } else {
        return false;
    }
    return true;
}

bool setup_signal(struct supervisor *sup, uint32_t signal)
{
    struct setup *setup = sup->setup;
    if (!setup)
        return false;
    if (signal == SIGINT || signal == SIGTERM || signal == SIGHUP || signal == SIGQUIT)
        setup->signal = signal;
    if (setup->state)
        inside_tell(sup, INIT_SIGNAL, NUMBERS(SETUP_PROCESS, signal, true), -1);
    return true;
}

void setup_hear(struct supervisor *sup, struct cursor output)
{
    if (!sup->setup)
        return;
    struct buf *kept = &sup->setup->output;
    buf_add(kept, output.data, output.len);
    if (kept->len > SETUP_KEPT_OUTPUT)
        buf_consume(kept, kept->len - SETUP_KEPT_OUTPUT);
}

void setup_end(struct supervisor *sup, uint32_t code)
{
    struct error unheard; /* it is counted already */
    scoped(setup_free) struct setup *setup = move_ptr(&sup->setup);
    if (setup && setup->state)
        (void)!store(setup, "failed", json_integer(code), &unheard);
}
