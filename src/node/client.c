#include "node/client.h"

#include <pwd.h>
#include <string.h>

#include "base/loop.h"
#include "base/text.h"
#include "http/head.h"
#include "node/daemon.h"
#include "node/token.h"
#include "node/web/loopback.h"

enum {
    MAX_STRANGERS = 256,
};

/* Any other code is the request's fault. */
static const struct {
    const char *code;
    unsigned status;
} statuses[] = {
    { "not_found", 404 },
    { "name_taken", 409 },
    { "not_running", 409 },
    { "still_running", 409 },
    { "changes_waiting", 409 },
    { "apply_conflict", 409 },
    { "apply_unseen", 409 },
    { "apply_failed", 500 },
    { "request_too_large", 413 },
    { "internal", 500 },
    { "store_failed", 500 },
    { "state_unusable", 500 },
    { "sandbox_failed", 500 },
    { "node_failed", 500 },
    { "node_leaving", 503 },
    { "provider_unknown", 404 },
    { "provider_exists", 409 },
    { "provider_unconfirmed", 504 },
    { "token_invalid", 401 },
    { "forbidden", 403 },
    { "approval_settled", 409 },
    { "approval_limit", 429 },
    { "portal_busy", 429 },
    { "supervisor_silent", 504 },
    { "identity_failed", 500 },
    { "held", 409 },
    { "supervisor_outdated", 409 },
    { "relaunch_required", 409 },
    { "relaunch_impossible", 409 },
    { "policy_mismatch", 409 },
    { "revision_unconfirmed", 504 },
    { "hold_unconfirmed", 504 },
    { "would_widen", 403 },
    { "delegation_limit", 429 },
    { "delegation_lapsed", 409 },
    { "owned", 409 },
    { "origin_refused", 403 },
    { "listen_failed", 409 },
    { "node_busy", 429 },
    { "sandbox_limit", 429 },
};

static LIST_HEAD(, client) bearers;
static TAILQ_HEAD(, client) strangers = TAILQ_HEAD_INITIALIZER(strangers);
static size_t stranger_count;

static void leave_strangers(struct client *client)
{
    if (!client->strangers.tqe_prev)
        return;
    TAILQ_REMOVE(&strangers, client, strangers);
    client->strangers.tqe_prev = NULL;
    stranger_count--;
}

static void forget(struct client *client)
{
    if (client->forget)
        move_ptr (&client->forget)(client);
    client->drained = NULL;
}

void client_free(struct client *client)
{
    forget(client);
    if (client->bearers.le_prev)
        LIST_REMOVE(client, bearers);
    leave_strangers(client);
    free(client->last_event);
    event_free(client->readable);
    event_free(client->writable);
    wire_close(&client->wire);
    close_fd(&client->passed);
    client->node->clients--;
    node_stir(client->node);
    free(client);
}

static void on_writable(evutil_socket_t fd, short what, void *arg)
{
    struct client *client = arg;
    if (!wire_flush(&client->wire))
        client_free(client);
    else if (client->wire.out.len > 0)
        event_add(client->writable, NULL);
    else if (client->drained)
        client->drained(client);
}

/* Answering */

void client_send(struct client *client, struct cursor bytes)
{
    buf_add(&client->wire.out, bytes.data, bytes.len);
    event_add(client->writable, NULL);
}

static void put_head(struct client *client, unsigned status, const char *content_type)
{
    buf_printf(&client->wire.out, "HTTP/1.1 %u %s\r\nConnection: close\r\nContent-Type: %s\r\n%s%s",
               status, http_reason(status), content_type,
               status == 401 ? "WWW-Authenticate: Bearer\r\n" : "",
               client->remote ? LOOPBACK_FIELDS : "");
}

void client_begin(struct client *client, const char *content_type)
{
    put_head(client, 200, content_type);
    buf_add_text(&client->wire.out, "\r\n");
    event_add(client->writable, NULL);
}

static void answer(struct client *client, unsigned status, const char *content_type,
                   struct cursor body)
{
    forget(client);
    put_head(client, status, content_type);
    buf_printf(&client->wire.out, "Content-Length: %zu\r\n\r\n", body.len);
    buf_add(&client->wire.out, body.data, body.len);
    event_del(client->readable);
    client->drained = client_free;
    /* A node that is leaving lets its exit close the connection: that is how the client knows. */
    if (client->node->listening)
        on_writable(-1, 0, client);
    else
        wire_drain(&client->wire);
}

void client_reply_text(struct client *client, struct cursor json)
{
    answer(client, 200, "application/json", json);
}

void client_reply_as(struct client *client, const char *content_type, struct cursor body)
{
    answer(client, 200, content_type, body);
}

static void answer_json(struct client *client, unsigned status, const json_t *body)
{
    scoped_buf struct buf text = { 0 };
    json_write(&text, body);
    answer(client, status, "application/json", buf_view(&text));
}

void client_reply(struct client *client, const json_t *body)
{
    answer_json(client, 200, body);
}

void client_refuse(struct client *client, const struct error *err)
{
    unsigned status = 400;
    for (size_t i = 0; i < ARRAY_LEN(statuses); i++)
        if (strcmp(statuses[i].code, err->code) == 0)
            status = statuses[i].status;
    scoped_json json_t *body = json_pack("{s:o}", "error", json_from_error(err));
    answer_json(client, status, body);
}

int client_upgrade(struct client *client)
{
    int fd = move_fd(&client->wire.fd);
    client_free(client);
    return fd;
}

/* Who they are */

char *client_actor(const struct client *client)
{
    static char *person;
    const struct principal *who = &client->who;
    if (who->role != ROLE_PERSON)
        return xasprintf("%s:%s", who->inside ? "sandbox" : role_name(who->role), who->name);
    if (!person) {
        const struct passwd *user = getpwuid(geteuid());
        person = user ? text_escaped(user->pw_name) : xasprintf("%u", geteuid());
    }
    return xasprintf("person:%s", person);
}

void clients_dismiss(const char *name, bool inside)
{
    for (struct client *client = LIST_FIRST(&bearers), *next; client; client = next) {
        next = LIST_NEXT(client, bearers);
        if (client->who.inside == inside && strcasecmp(client->who.name, name) == 0)
            client_free(client);
    }
}

void clients_dismiss_remotes(void)
{
    while (!TAILQ_EMPTY(&strangers))
        client_free(TAILQ_FIRST(&strangers));
    for (struct client *client = LIST_FIRST(&bearers), *next; client; client = next) {
        next = LIST_NEXT(client, bearers);
        if (client->remote)
            client_free(client);
    }
}

bool client_can_replace_node(const struct client *client)
{
    return !client->remote && !client->who.inside && !daemon_is_service();
}

size_t clients_of_token(const char *name)
{
    size_t count = 0;
    const struct client *client;
    LIST_FOREACH (client, &bearers, bearers)
        count += !client->who.inside && strcmp(client->who.name, name) == 0;
    return count;
}

void client_become_bearer(struct client *client)
{
    leave_strangers(client);
    LIST_INSERT_HEAD(&bearers, client, bearers);
}

/* New ones */

struct client *client_new(struct node *node, int fd, event_callback_fn on_readable)
{
    struct client *client = xnew(struct client);
    *client = (struct client){
        .node = node,
        .wire.fd = fd,
        .readable = loop_event(node->loop, fd, EV_READ | EV_PERSIST, on_readable, client),
        .writable = loop_event(node->loop, fd, EV_WRITE, on_writable, client),
        .passed = -1,
    };
    node->clients++;
    event_add(client->readable, NULL);
    return client;
}

/* The oldest stranger makes room, so silent ones cannot keep out one that has a token. */
struct client *client_new_stranger(struct node *node, int fd, event_callback_fn on_readable)
{
    if (stranger_count == MAX_STRANGERS)
        client_free(TAILQ_FIRST(&strangers));
    struct client *client = client_new(node, fd, on_readable);
    client->remote = true;
    TAILQ_INSERT_TAIL(&strangers, client, strangers);
    stranger_count++;
    return client;
}

static void on_departure(evutil_socket_t fd, short what, void *client)
{
    client_free(client);
}

struct client *client_adopt(struct node *node, int fd, const struct principal *who)
{
    struct client *client = client_new(node, fd, on_departure);
    client->who = *who;
    client->asked = true;
    clock_gettime(CLOCK_MONOTONIC, &client->asked_at);
    client_become_bearer(client);
    return client;
}
