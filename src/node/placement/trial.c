#include "node/placement/trial.h"

#include <fcntl.h>
#include <sys/socket.h>

#include "base/alloc.h"
#include "base/file.h"
#include "base/helper.h"
#include "base/loop.h"
#include "base/wipe.h"
#include "node/placement/admission.h"
#include "node/placement/capabilities.h"
#include "node/placement/conversation.h"
#include "node/placement/placement.h"
#include "node/placement/roster.h"
#include "node/token.h"

enum {
    CHUNK = 16 << 10,
};

struct trial {
    struct client *client;
    char *driver;
    json_t *identity;
    json_t *counts;  /* {RESULT: COUNT} */
    json_t *failure; /* the suite's own error, or NULL */
    json_int_t expected, seen;
    struct event *readable;
    struct buf in;
};

static void forget(struct client *client)
{
    struct trial *trial = move_ptr(&client->state);
    loop_close(&trial->readable);
    json_decref(trial->identity);
    json_decref(trial->counts);
    json_decref(trial->failure);
    buf_free(&trial->in);
    free(trial->driver);
    free(trial);
}

static void say(struct client *client, const json_t *line)
{
    scoped_buf struct buf text = { 0 };
    json_write(&text, line);
    buf_add_text(&text, "\n");
    client_send(client, buf_view(&text));
}

static void hear(struct trial *trial, struct cursor text)
{
    struct error unheard;
    scoped_json json_t *line = json_parse(text, &unheard);
    const char *result = json_get_string(line, "result");
    if (json_object_get(line, "error") && !trial->failure) {
        trial->failure = json_incref(json_object_get(line, "error"));
        return;
    }
    trial->expected = trial->expected ?: json_get_integer(line, "probes");
    if (result) {
        trial->seen++;
        json_object_set_new(trial->counts, result,
                            json_integer(json_get_integer(trial->counts, result) + 1));
    }
    if (line)
        say(trial->client, line);
}

static void audit(const struct trial *trial, bool passed)
{
    scoped_free char *actor = client_actor(trial->client);
    scoped_free char *title =
        xasprintf("the driver %s (%s) %s the escape suite", trial->driver,
                  admission_program_digest(trial->identity), passed ? "passed" : "failed");
    scoped_json json_t *note =
        json_pack("{s:s, s:s, s:b, s:s, s:s}", "kind", "change", "title", title, "allowed", passed,
                  "rule", "admission", "actor", actor);
    token_audit(trial->client->node, note);
}

/* A suite that did not reach its end has shown nothing, unless something escaped. */
static json_t *judge(const struct trial *trial, struct error *err)
{
    json_int_t escaped = json_get_integer(trial->counts, "escaped");
    json_int_t errors = json_get_integer(trial->counts, "error");
    json_int_t contained = json_get_integer(trial->counts, "contained");
    if (!escaped && (trial->failure || !trial->expected || trial->seen != trial->expected)) {
        conversation_nonsense(err, trial->driver, "did not get through the escape suite");
        if (trial->failure)
            json_to_error(trial->failure, err);
        return NULL;
    }
    bool passed = !escaped && !errors && contained > 0;
    scoped_json json_t *result =
        json_pack("{s:b, s:I, s:I, s:I, s:I}", "passed", passed, "contained", contained, "escaped",
                  escaped, "skipped", json_get_integer(trial->counts, "skipped"), "errors", errors);
    audit(trial, passed);
    if (!admission_store(trial->client->node, trial->driver, trial->identity, result, err))
        return NULL;
    json_object_del(result, "identity");
    json_object_del(result, "version");
    if (passed)
        return move_ptr(&result);
    error_set(err, "driver_not_admitted",
              "the driver %s is not admitted: %lld probes escaped, and %lld ended in error",
              trial->driver, escaped, errors);
    error_set_hint(err, "mend the driver, and run this again; see docs/security.md");
    return NULL;
}

static void on_readable(evutil_socket_t fd, short what, void *arg)
{
    struct trial *trial = arg;
    struct client *client = trial->client;
    struct error err;
    ssize_t got = read(fd, buf_reserve(&trial->in, CHUNK), CHUNK);
    if (got > 0) {
        buf_commit(&trial->in, (size_t)got);
        for (struct cursor in = buf_view(&trial->in), line; cursor_until(&in, '\n', &line);) {
            hear(trial, line);
            buf_consume(&trial->in, line.len + 1);
        }
        return;
    }
    json_t *admitted = judge(trial, &err);
    scoped_json json_t *last = admitted ? json_pack("{s:o}", "admitted", admitted)
                                        : json_pack("{s:o}", "error", json_from_error(&err));
    say(client, last);
    move_ptr (&client->forget)(client);
    client->drained = client_free;
}

/* The suite reads the driver from its socket, and writes its findings there. */
static int start_suite(const json_t *driver, const json_t *credential, const json_t *advert,
                       struct error *err)
{
    int pair[2];
    scoped_json json_t *order = json_copy((json_t *)driver);
    json_object_del(order, "provider");
    json_object_set(order, "credential", (json_t *)credential);
    json_object_set(order, "shares_files", json_object_get(advert, "shares_files"));
    scoped_buf struct buf text = { .secret = true };
    json_write(&text, order);
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, pair) < 0) {
        error_set_errno(err, "node_failed", "cannot make a socket pair");
        return -1;
    }
    scoped_fd int ours = pair[0];
    scoped_fd int theirs = pair[1];
    if (send(ours, text.data, text.len, MSG_DONTWAIT) != (ssize_t)text.len) {
        error_set(err, "policy_invalid", "the driver's settings in node.yaml are too long");
        return -1;
    }
    shutdown(ours, SHUT_WR);
    return helper_start((char *[]){ "cordon-probe", "admit", NULL }, &theirs, 1, false, err) < 0
               ? -1
               : move_fd(&ours);
}

bool trial_begin(const struct call *call, struct error *err)
{
    WIPE_JSON_IF(true);
    struct node *node = call->node;
    if (strcmp(call->name, NATIVE_DRIVER) == 0) {
        error_set(err, "usage", "the native driver needs no admission");
        return fail_hint(err, "`cordon doctor --escape` runs the same suite on it");
    }
    scoped_json json_t *driver = roster_find(node, call->name, err);
    const json_t *capabilities = driver ? placement_capabilities(node, call->name, err) : NULL;
    const json_t *advert = json_object_get(capabilities, "advert");
    if (!capabilities || !capabilities_check_same(call->name, capabilities, advert, err))
        return false;
    scoped_json json_t *identity = admission_identity(driver, err);
    scoped_json json_t *credential = identity ? roster_credential(node, driver, err) : NULL;
    int suite = credential ? start_suite(driver, credential, advert, err) : -1;
    if (suite < 0)
        return false;

    struct trial *trial = xnew(struct trial);
    *trial =
        (struct trial){ call->client, xstrdup(call->name), move_ptr(&identity), json_object() };
    trial->readable = loop_event(node->loop, suite, EV_READ | EV_PERSIST, on_readable, trial);
    event_add(trial->readable, NULL);
    call->client->state = trial;
    call->client->forget = forget;
    client_begin(call->client, "application/jsonl");
    return true;
}
