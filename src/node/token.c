#include "node/token.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/path.h"
#include "base/text.h"
#include "node/api.h"
#include "node/delegate/delegate.h"
#include "node/store.h"
#include "node/web/session.h"
#include "policy/duration.h"
#include "policy/provider.h"
#include "proxy/audit.h"

#define KIND "token"
#define PREFIX "cordon_"

enum {
    TOKEN_VERSION = 1,
    SECRET_BYTES = 32,
    MAX_NODE_AUDIT = 8 << 20, /* and as much again, set aside */
};

const char *role_name(enum role role)
{
    static const char *const names[] = { "unknown", "person",   "reviewer",
                                         "agent",   "approver", "operator" };
    return names[role];
}

/* No text gives ROLE_PERSON. */
static enum role role_of(const json_t *object)
{
    const char *name = json_get_string(object, "role") ?: "";
    for (enum role role = ROLE_REVIEWER; role <= ROLE_OPERATOR; role++)
        if (strcasecmp(name, role_name(role)) == 0)
            return role;
    return ROLE_UNKNOWN;
}

/* A secret has 256 random bits, so a plain hash protects it and comparing hashes leaks nothing. */
bool token_identify(struct node *node, struct cursor authorization, struct principal *ret,
                    int64_t *ret_left_ms)
{
    struct error unreadable;
    struct cursor scheme;
    char hash[DIGEST_SIZE];
    if (!cursor_until(&authorization, ' ', &scheme) || scheme.len != strlen("Bearer") ||
        strncasecmp(scheme.data, "Bearer", scheme.len) != 0)
        return false;
    policy_digest(cursor_trimmed(authorization), hash);
    scoped_json json_t *token = store_get(node->store, KIND, hash, &unreadable);
    json_int_t expires = json_get_integer(token, "expires");
    *ret_left_ms = expires ? expires - clock_ms(CLOCK_REALTIME) : 0;
    if (delegate_identify(hash, ret) || console_identify(hash, ret, ret_left_ms))
        return true;
    if (role_of(token) == ROLE_UNKNOWN || (expires && *ret_left_ms <= 0))
        return false;
    ret->role = role_of(token);
    snprintf(ret->name, sizeof ret->name, "%s", json_get_string(token, "name") ?: "");
    return true;
}

void token_audit(struct node *node, const json_t *note)
{
    struct stat st;
    scoped_free char *path = path_join(node->dirs.state, "audit.jsonl");
    scoped_free char *older = xasprintf("%s.1", path);
    if (stat(path, &st) == 0 && st.st_size >= MAX_NODE_AUDIT)
        rename(path, older);
    int fd = open(path, O_RDWR | O_CREAT | O_APPEND | O_CLOEXEC, 0600);
    struct audit *audit = audit_new(fd, &(struct audit_source){ "", "", "" });
    if (!audit_note(audit, note))
        fprintf(stderr, "cordond: cannot write to %s\n", path);
    audit_free(audit);
}

void token_audit_change(const struct client *client, const char *title)
{
    scoped_free char *actor = client_actor(client);
    scoped_json json_t *note = json_pack("{s:s, s:s, s:b, s:s}", "kind", "change", "title", title,
                                         "allowed", true, "actor", actor);
    token_audit(client->node, note);
}

static void audit_change(const struct call *call, const char *what, const json_t *token)
{
    scoped_free char *title = xasprintf("%s the %s token %s", what, role_name(role_of(token)),
                                        json_get_string(token, "name"));
    token_audit_change(call->client, title);
}

static json_t *view_of(const json_t *token)
{
    json_t *view = json_copy((json_t *)token);
    json_object_del(view, "hash");
    json_object_del(view, "version");
    return view;
}

static const json_t *by_name(const json_t *tokens, const char *name)
{
    for (size_t i = 0; i < json_array_size(tokens); i++)
        if (strcasecmp(json_get_string(json_array_get(tokens, i), "name") ?: "", name) == 0)
            return json_array_get(tokens, i);
    return NULL;
}

static bool list_tokens(const struct call *call, struct error *err)
{
    json_t *tokens = store_list(call->node->store, KIND, err);
    for (size_t i = 0; i < json_array_size(tokens); i++)
        json_array_set_new(tokens, i, view_of(json_array_get(tokens, i)));
    return tokens && call_reply(call, tokens);
}

bool token_read_ttl(const json_t *request, uint64_t *ms, struct error *err)
{
    const json_t *ttl = json_object_get(request, "ttl");
    if (!ttl || duration_parse(json_string_value(ttl) ?: "", ms))
        return true;
    error_set(err, "usage", "the token's time to live is not a length of time");
    return fail_hint(err, "write one such as 90s, 8h or 30d, of at most a year");
}

static bool check_request(const struct call *call, const char *name, uint64_t *ret_ttl_ms,
                          struct error *err)
{
    if (!provider_name_is_valid(name)) {
        error_set(err, "name_invalid", "that cannot name a token");
        return fail_hint(err,
                         "use up to %d letters, digits, '-', '_' and '.', and start with a "
                         "letter or digit",
                         PROVIDER_NAME_MAX_BYTES);
    }
    enum role role = role_of(call->request);
    if (role == ROLE_UNKNOWN) {
        error_set(err, "usage", "a token's role is reviewer, agent, approver or operator");
        return fail_hint(err, "give one with --role; a model gets reviewer or agent");
    }
    if (!token_read_ttl(call->request, ret_ttl_ms, err))
        return false;
    if (!*ret_ttl_ms && (role == ROLE_APPROVER || role == ROLE_OPERATOR)) {
        error_set(err, "usage", "a token that can approve must expire");
        return fail_hint(err, "give --ttl, such as 8h");
    }
    scoped_json json_t *tokens = store_list(call->node->store, KIND, err);
    if (!by_name(tokens, name))
        return tokens != NULL;
    error_set(err, "name_taken", "there is a token named '%s' already", name);
    return fail_hint(err, "revoke it first with `cordon token rm %s`", name);
}

static bool create_token(const struct call *call, struct error *err)
{
    const char *name = json_get_string(call->request, "name") ?: "";
    uint64_t ttl_ms = 0;
    uint8_t random[SECRET_BYTES];
    char secret[sizeof PREFIX + 2 * sizeof random] = PREFIX, hash[DIGEST_SIZE];
    if (!check_request(call, name, &ttl_ms, err))
        return false;
    if (getentropy(random, sizeof random) < 0)
        return fail_errno(err, "internal", "cannot make a token");
    text_hex(secret + strlen(PREFIX), random, sizeof random);
    policy_digest(cursor_of(secret), hash);

    json_int_t now = clock_ms(CLOCK_REALTIME);
    scoped_json json_t *token =
        json_pack("{s:i, s:s, s:s, s:s, s:I, s:o}", "version", TOKEN_VERSION, "hash", hash, "name",
                  name, "role", role_name(role_of(call->request)), "created", now, "expires",
                  ttl_ms ? json_integer(now + (json_int_t)ttl_ms) : json_null());
    if (!store_put(call->node->store, KIND, hash, token, err))
        return false;
    audit_change(call, "created", token);
    json_t *view = view_of(token);
    json_object_set_new(view, "token", json_string(secret));
    return call_reply(call, view);
}

static bool remove_token(const struct call *call, struct error *err)
{
    scoped_json json_t *tokens = store_list(call->node->store, KIND, err);
    const json_t *token = by_name(tokens, call->name);
    if (tokens && !token) {
        error_set(err, "not_found", "there is no token named '%.100s'", call->name);
        return fail_hint(err, "`cordon token list` lists them");
    }
    if (!token || !store_put(call->node->store, KIND, json_get_string(token, "hash"), NULL, err))
        return false;
    clients_dismiss(call->name, false);
    audit_change(call, "revoked", token);
    return call_reply(call, view_of(token));
}

const struct api_route token_routes[] = {
    { "GET", "/v1/tokens", NO_SANDBOX, list_tokens },
    { "POST", "/v1/tokens", NO_SANDBOX, create_token },
    { "DELETE", "/v1/tokens/*", NO_SANDBOX, remove_token },
    { 0 },
};
