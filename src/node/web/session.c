#include "node/web/session.h"

#include <stdio.h>
#include <sys/param.h>

#include "base/clock.h"
#include "base/loop.h"
#include "node/delegate/sessions.h"
#include "node/store.h"
#include "node/token.h"
#include "node/web/loopback.h"
#include "policy/policy.h"
#include "record/hash.h"

#define KIND "console"
#define NAME_PREFIX "console/" /* no other token's name has a slash */

enum {
    SESSION_VERSION = 1,
    ID_BYTES = 6,
    MAX_SESSIONS = 64, /* the oldest makes room */
    CODE_LIFE_MS = 5 * 60 * 1000,
    DEFAULT_TTL_MS = 12 * 60 * 60 * 1000,
};

/* Each is {version, id, key, expires}. Until its code is traded it also has `code_expires`, and is
 * not stored. */
static json_t *sessions;
static struct event *expiry;

/* This node's own. */
static const char *challenge(void)
{
    static char *text;
    return text = text ?: random_word("", sizeof(struct hash), "");
}

/* The code, the token and the proof all come from the key. */
static struct hash derive(const json_t *session, const char *purpose)
{
    struct hash key;
    if (!hash_from_text(json_get_string(session, "key"), &key))
        abort();
    return hash_keyed(&key, purpose, cursor_of(challenge()));
}

static char *token_of(const json_t *session)
{
    struct hash secret = derive(session, "token");
    return xasprintf("cordon_%s", hash_to_text(&secret).hex);
}

static bool is_traded(const json_t *session)
{
    return !json_object_get(session, "code_expires");
}

static json_int_t left_ms(const json_t *session)
{
    return json_get_integer(session, is_traded(session) ? "expires" : "code_expires") -
           clock_ms(CLOCK_REALTIME);
}

bool console_identify(const char *digest, struct principal *ret, int64_t *ret_left_ms)
{
    size_t i;
    const json_t *session;
    json_array_foreach (sessions, i, session) {
        char own[DIGEST_SIZE];
        scoped_free char *token = token_of(session);
        policy_digest(cursor_of(token), own);
        json_int_t left = left_ms(session);
        if (!is_traded(session) || left <= 0 || strcmp(own, digest) != 0)
            continue;
        ret->role = ROLE_APPROVER;
        snprintf(ret->name, sizeof ret->name, NAME_PREFIX "%s", json_get_string(session, "id"));
        *ret_left_ms = left;
        return true;
    }
    return false;
}

/* Their ends */

bool console_is_wanted(void)
{
    return json_array_size(sessions) > 0;
}

static void end(struct node *node, size_t index)
{
    struct error err;
    const char *id = json_get_string(json_array_get(sessions, index), "id");
    scoped_free char *name = xasprintf(NAME_PREFIX "%s", id);
    if (!store_put(node->store, KIND, id, NULL, &err))
        fprintf(stderr, "cordond: %s\n", err.message);
    clients_dismiss(name, false);
    json_array_remove(sessions, index);
}

void console_end_all(struct node *node)
{
    while (console_is_wanted())
        end(node, 0);
}

static void on_expiry(evutil_socket_t fd, short what, void *node);

static void end_expired(struct node *node)
{
    json_int_t soonest = INT64_MAX;
    for (size_t i = json_array_size(sessions); i-- > 0;) {
        json_int_t left = left_ms(json_array_get(sessions, i));
        if (left <= 0)
            end(node, i);
        else
            soonest = MIN(soonest, left);
    }
    expiry = expiry ?: loop_timer(node->loop, on_expiry, node);
    if (console_is_wanted())
        loop_after(expiry, soonest);
}

static void on_expiry(evutil_socket_t fd, short what, void *node)
{
    end_expired(node);
    loopback_release(node);
}

/* From one node to the next */

bool console_recover(struct node *node, struct error *err)
{
    sessions = store_list(node->store, KIND, err);
    for (size_t i = json_array_size(sessions); i-- > 0;) {
        struct hash key;
        const json_t *session = json_array_get(sessions, i);
        if (json_get_integer(session, "version") != SESSION_VERSION ||
            !json_get_string(session, "id") ||
            !hash_from_text(json_get_string(session, "key"), &key))
            json_array_remove(sessions, i);
    }
    end_expired(node);
    return sessions != NULL;
}

/* Routes */

bool console_invite(const struct call *call, struct error *err)
{
    uint64_t ttl_ms = DEFAULT_TTL_MS;
    if (!token_read_ttl(call->request, &ttl_ms, err) || !loopback_open(call, err))
        return false;
    if (json_array_size(sessions) >= MAX_SESSIONS)
        end(call->node, 0);
    json_int_t now = clock_ms(CLOCK_REALTIME), expires = now + (json_int_t)ttl_ms;
    scoped_free char *id = random_word("", ID_BYTES, "");
    scoped_free char *key = random_word("", sizeof(struct hash), "");
    scoped_json json_t *session =
        json_pack("{s:i, s:s, s:s, s:I, s:I}", "version", SESSION_VERSION, "id", id, "key", key,
                  "expires", expires, "code_expires", MIN(now + CODE_LIFE_MS, expires));
    sessions = sessions ?: json_array();
    json_array_append(sessions, session);
    end_expired(call->node);

    scoped_free char *title = xasprintf("made a code for the approver token " NAME_PREFIX "%s", id);
    token_audit_change(call->client, title);
    struct hash code = derive(session, "code");
    scoped_json json_t *url = loopback_url();
    return call_reply(call, json_pack("{s:s++, s:i, s:I}", "url", json_string_value(url),
                                      "/#code=", hash_to_text(&code).hex, "port", loopback_port(),
                                      "expires", expires));
}

static bool get_challenge(const struct call *call, struct error *err)
{
    return call_reply(call, json_pack("{s:s}", "challenge", challenge()));
}

/* Whether the request's member of this name is what the key gives for it. */
static bool shows(const json_t *request, const json_t *session, const char *purpose)
{
    struct hash given, right = derive(session, purpose);
    return hash_from_text(json_get_string(request, purpose), &given) && hash_equal(&given, &right);
}

static bool is_meant(const struct call *call, const json_t *session)
{
    if (left_ms(session) <= 0)
        return false;
    if (!is_traded(session))
        return shows(call->request, session, "code");
    if (json_object_size(call->request) > 0)
        return json_equal(json_object_get(call->request, "session"),
                          json_object_get(session, "id")) &&
               shows(call->request, session, "proof");
    scoped_free char *name = xasprintf(NAME_PREFIX "%s", json_get_string(session, "id"));
    return call->client->who.role == ROLE_APPROVER && strcmp(call->client->who.name, name) == 0;
}

static bool trade(const struct call *call, struct error *err)
{
    json_t *session = NULL;
    for (size_t i = 0; !session && i < json_array_size(sessions); i++)
        session = is_meant(call, json_array_get(sessions, i)) ? json_array_get(sessions, i) : NULL;
    if (!session) {
        error_set(err, "token_invalid", "this console's code was used, or its time is up");
        return fail_hint(err, "run `cordon console` again");
    }
    const char *id = json_get_string(session, "id");
    if (json_object_del(session, "code_expires") == 0 &&
        !store_put(call->node->store, KIND, id, session, err))
        return false;
    scoped_free char *token = token_of(session);
    return call_reply(call, json_pack("{s:s, s:s, s:O, s:s, s:O}", "token", token, "role",
                                      role_name(ROLE_APPROVER), "expires",
                                      json_object_get(session, "expires"), "session", id, "key",
                                      json_object_get(session, "key")));
}

const struct api_route console_routes[] = {
    { "GET", "/v1/console/session", NO_SANDBOX, get_challenge },
    { "POST", "/v1/console/session", NO_SANDBOX, trade },
    { 0 },
};
