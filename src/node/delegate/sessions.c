#include "node/delegate/sessions.h"

#include <fcntl.h>
#include <stdio.h>

#include "base/loop.h"
#include "base/text.h"
#include "driver/objects.h"
#include "node/delegate/delegate.h"
#include "node/delegate/wards.h"
#include "node/store.h"
#include "sandbox/messages.h"
#include "sandbox/procfs.h"

#define KIND "delegation"

enum {
    SESSION_VERSION = 1,
    SECRET_BYTES = 32,
    MAX_SESSIONS = 256,
};

struct session {
    LIST_ENTRY(session) entry;
    struct node *node;
    json_t *stored;  /* {version, name, hash, process} */
    json_t *request; /* NULL until the person has given it to this node */
    struct event *gone;
};

static LIST_HEAD(, session) sessions;
static size_t session_count;

char *random_word(const char *before, size_t bytes, const char *after)
{
    uint8_t random[SECRET_BYTES];
    char hex[2 * sizeof random + 1];
    if (bytes > sizeof random || getentropy(random, bytes) < 0)
        abort();
    text_hex(hex, random, bytes);
    return xasprintf("%s%s%s", before, hex, after);
}

static struct session *find(const char *member, const char *value)
{
    struct session *session;
    LIST_FOREACH (session, &sessions, entry)
        if (json_member_is(session->stored, member, value))
            break;
    return session;
}

bool session_exists(const char *name)
{
    return find("name", name);
}

bool delegate_identify(const char *hash, struct principal *ret)
{
    const struct session *session = find("hash", hash);
    if (!session)
        return false;
    ret->role = ROLE_AGENT;
    snprintf(ret->name, sizeof ret->name, "%s", json_get_string(session->stored, "name"));
    return true;
}

bool delegate_is(const struct principal *who)
{
    return who->role == ROLE_AGENT && (who->inside || text_after(who->name, SESSION_PREFIX));
}

static void forget(struct node *node, const json_t *stored)
{
    struct error err; /* the next node will find it gone too */
    if (!store_put(node->store, KIND, json_get_string(stored, "name") ?: "", NULL, &err))
        fprintf(stderr, "cordond: %s\n", err.message);
}

static void on_gone(evutil_socket_t watch, short what, void *arg)
{
    struct session *session = arg;
    LIST_REMOVE(session, entry);
    session_count--;
    event_free(session->gone);
    close(watch);
    clients_dismiss(json_get_string(session->stored, "name"), false);
    forget(session->node, session->stored);
    wards_stir();
    json_decref(session->stored);
    json_decref(session->request);
    free(session);
}

/* Takes over `watch`. */
static void add(struct node *node, json_t *stored, const json_t *request, int watch)
{
    struct session *session = xnew(struct session);
    *session = (struct session){ .node = node, json_incref(stored), json_deep_copy(request) };
    session->gone = loop_event(node->loop, watch, EV_READ, on_gone, session);
    event_add(session->gone, NULL);
    LIST_INSERT_HEAD(&sessions, session, entry);
    session_count++;
}

bool sessions_recover(struct node *node, struct error *err)
{
    size_t i;
    json_t *stored;
    scoped_json json_t *all = store_list(node->store, KIND, err);
    json_array_foreach (all, i, stored) {
        int watch = json_get_integer(stored, "version") == SESSION_VERSION
                        ? objects_watch(json_object_get(stored, "process"))
                        : -1;
        if (watch >= 0)
            add(node, stored, NULL, watch);
        else
            forget(node, stored);
    }
    return all != NULL;
}

/* As an init is named, so that no later process with the same pid is taken for it. */
static json_t *name_process(pid_t pid)
{
    struct proc_stat stat;
    scoped_fd int proc = open("/proc", O_PATH | O_CLOEXEC);
    if (!proc_stat_of(proc, pid, &stat))
        return NULL;
    struct birth birth = { .pid = pid, .started = stat.started };
    return objects_name((struct cursor){ (const char *)&birth, sizeof birth });
}

json_t *session_open(const struct client *client, const json_t *request, struct error *err)
{
    if (session_count == MAX_SESSIONS) {
        error_set(err, "delegation_limit", "%d MCP servers are running already", MAX_SESSIONS);
        error_set_hint(err, "end some of them");
        return NULL;
    }
    scoped_json json_t *process = name_process(client->pid);
    scoped_fd int watch = objects_watch(process);
    if (watch < 0) {
        error_set(err, "bad_request", "the node cannot tell when the calling process ends");
        error_set_hint(err, "call on the Unix socket from the node's pid namespace, not as pid 1");
        return NULL;
    }
    char hash[DIGEST_SIZE];
    scoped_free char *name = random_word(SESSION_PREFIX, SESSION_ID_BYTES, "");
    scoped_free char *secret = random_word("cordon_", SECRET_BYTES, "");
    policy_digest(cursor_of(secret), hash);
    scoped_json json_t *stored = json_pack("{s:i, s:s, s:s, s:O}", "version", SESSION_VERSION,
                                           "name", name, "hash", hash, "process", process);
    if (!store_put(client->node->store, KIND, name, stored, err))
        return NULL;
    add(client->node, stored, request, move_fd(&watch));
    return json_pack("{s:s, s:s}", "id", text_after(name, SESSION_PREFIX), "token", secret);
}

bool session_renew(const char *name, const json_t *request, struct error *err)
{
    struct session *session = find("name", name);
    if (!session) {
        error_set(err, "not_found", "there is no delegation %.100s", name);
        return fail_hint(err, "start `cordon mcp` again");
    }
    json_decref(session->request);
    session->request = json_deep_copy(request);
    return true;
}

json_t *session_request(const char *name, struct error *err)
{
    const struct session *session = find("name", name);
    if (session && session->request)
        return json_copy(session->request);
    error_set(err, "delegation_lapsed", "a new node has started, and lacks the person's options");
    error_set_hint(err, "a person gives them again with PUT /v1/delegations/ID");
    return NULL;
}
