#include "inbound/sessions.h"

#include <search.h>
#include <sys/queue.h>

#include "base/alloc.h"
#include "base/strv.h"
#include "http/head.h"

enum {
    MAX_SHAPES = 64,
};

struct binding {
    struct mcp_session session; /* first, since the tree compares these; views of `bytes` */
    size_t streams;             /* that announced it, if it is an endpoint */
    TAILQ_ENTRY(binding) link;
    char bytes[];
};

struct owner {
    char *caller;
    void *tree;
    TAILQ_HEAD(, binding) bindings; /* the longest unused first */
    size_t count;
    LIST_ENTRY(owner) link;
};

struct mcp_sessions {
    void *tree;
    LIST_HEAD(, owner) owners; /* each has at least one */
    size_t count;

    /* Where endpoints have had their session: in a parameter, or in a path that starts so. */
    struct strv parameters, directories;
};

static int compare_owners(const void *a, const void *b)
{
    return strcmp(((const struct owner *)a)->caller, ((const struct owner *)b)->caller);
}

static int compare_bytes(struct cursor a, struct cursor b)
{
    if (a.len != b.len || a.len == 0)
        return (a.len > b.len) - (a.len < b.len);
    return memcmp(a.data, b.data, a.len);
}

static int compare_sessions(const void *left, const void *right)
{
    const struct mcp_session *a = left, *b = right;
    return compare_bytes(a->id, b->id) ?: compare_bytes(a->place, b->place);
}

static struct owner *find_owner(const struct mcp_sessions *sessions, const char *caller)
{
    struct owner **found =
        tfind(&(struct owner){ (char *)caller }, &sessions->tree, compare_owners);
    return found ? *found : NULL;
}

static struct binding *find_binding(const struct owner *owner, struct mcp_session session)
{
    struct binding **found = owner ? tfind(&session, &owner->tree, compare_sessions) : NULL;
    return found ? *found : NULL;
}

static void unbind(struct mcp_sessions *sessions, struct owner *owner, struct binding *binding)
{
    tdelete(binding, &owner->tree, compare_sessions);
    TAILQ_REMOVE(&owner->bindings, binding, link);
    free(binding);
    sessions->count--;
    if (--owner->count > 0)
        return;
    tdelete(owner, &sessions->tree, compare_owners);
    LIST_REMOVE(owner, link);
    free(owner->caller);
    free(owner);
}

struct mcp_sessions *mcp_sessions_new(void)
{
    struct mcp_sessions *sessions = xnew(struct mcp_sessions);
    strv_add(&sessions->parameters, "sessionId");
    strv_add(&sessions->parameters, "session_id");
    return sessions;
}

static void owner_free(void *node)
{
    struct owner *owner = node;
    tdestroy(owner->tree, free);
    free(owner->caller);
    free(owner);
}

void mcp_sessions_free(struct mcp_sessions *sessions)
{
    if (!sessions)
        return;
    tdestroy(sessions->tree, owner_free);
    strv_free(&sessions->parameters);
    strv_free(&sessions->directories);
    free(sessions);
}

/* Endpoints */

static bool add_shape(struct strv *shapes, struct cursor shape)
{
    scoped_free char *text = xstrndup(shape.data, shape.len);
    if (!text[0] || strv_contains(shapes, text))
        return true;
    if (shapes->len == MAX_SHAPES)
        return false;
    strv_add(shapes, text);
    return true;
}

static bool note_endpoint(struct mcp_sessions *sessions, struct cursor endpoint)
{
    struct cursor path, name, value;
    if (!cursor_until(&endpoint, '?', &path)) {
        const char *slash = memchr(endpoint.data + 1, '/', endpoint.len - 1);
        if (slash)
            endpoint.len = (size_t)(slash - endpoint.data) + 1;
        return add_shape(&sessions->directories, endpoint);
    }
    while (target_query_next(&endpoint, &name, &value))
        if (!add_shape(&sessions->parameters, name))
            return false;
    return true;
}

/* Anywhere in the query will do, since servers differ on what divides it. */
static bool mentions(struct cursor query, const char *name)
{
    size_t len = strlen(name);
    for (size_t at = 0; at + len <= query.len; at++)
        if (strncasecmp(query.data + at, name, len) == 0)
            return true;
    return false;
}

bool mcp_sessions_resemble(const struct mcp_sessions *sessions, const struct target *target,
                           bool posts)
{
    strv_foreach (directory, &sessions->directories)
        if (posts && http_text_starts(target->path, directory))
            return true;
    if (cursor_empty(&target->query))
        return false;
    scoped_free char *room = xreallocarray(NULL, target->query.len, 1);
    struct cursor query = target_query_decode(target->query, room);
    strv_foreach (parameter, &sessions->parameters)
        if (mentions(query, parameter) || mentions(target->query, parameter))
            return true;
    return false;
}

/* Bindings */

static void make_room(struct mcp_sessions *sessions)
{
    struct owner *largest = LIST_FIRST(&sessions->owners), *owner;
    LIST_FOREACH (owner, &sessions->owners, link)
        if (owner->count > largest->count)
            largest = owner;
    unbind(sessions, largest, TAILQ_FIRST(&largest->bindings));
}

static struct owner *add_owner(struct mcp_sessions *sessions, const char *caller)
{
    struct owner *owner = xnew(struct owner);
    owner->caller = xstrdup(caller);
    TAILQ_INIT(&owner->bindings);
    LIST_INSERT_HEAD(&sessions->owners, owner, link);
    if (!tsearch(owner, &sessions->tree, compare_owners))
        abort();
    return owner;
}

static struct binding *add_binding(struct mcp_sessions *sessions, const char *caller,
                                   struct mcp_session session)
{
    if (sessions->count == MCP_MAX_SESSIONS)
        make_room(sessions);
    struct owner *owner = find_owner(sessions, caller) ?: add_owner(sessions, caller);
    struct binding *binding = xcalloc(1, sizeof *binding + session.place.len + session.id.len);
    char *id = mempcpy(binding->bytes, session.place.data, session.place.len);
    memcpy(id, session.id.data ?: "", session.id.len);
    binding->session =
        (struct mcp_session){ { binding->bytes, session.place.len }, { id, session.id.len } };
    if (!tsearch(binding, &owner->tree, compare_sessions))
        abort();
    TAILQ_INSERT_TAIL(&owner->bindings, binding, link);
    owner->count++;
    sessions->count++;
    return binding;
}

bool mcp_sessions_bind(struct mcp_sessions *sessions, const char *caller,
                       struct mcp_session session)
{
    bool endpoint = cursor_empty(&session.id);
    if (session.place.len + session.id.len > MCP_MAX_SESSION_BYTES ||
        (endpoint && !note_endpoint(sessions, session.place)))
        return false;
    struct binding *binding = find_binding(find_owner(sessions, caller), session)
                                  ?: add_binding(sessions, caller, session);
    binding->streams += endpoint;
    return true;
}

void mcp_sessions_end(struct mcp_sessions *sessions, const char *caller, struct mcp_session session)
{
    struct owner *owner = find_owner(sessions, caller);
    struct binding *binding = find_binding(owner, session);
    if (binding && binding->streams-- <= 1)
        unbind(sessions, owner, binding);
}

bool mcp_sessions_has(struct mcp_sessions *sessions, const char *caller, struct mcp_session session)
{
    struct owner *owner = find_owner(sessions, caller);
    struct binding *binding = find_binding(owner, session);
    if (!binding)
        return false;
    TAILQ_REMOVE(&owner->bindings, binding, link);
    TAILQ_INSERT_TAIL(&owner->bindings, binding, link);
    return true;
}

bool mcp_sessions_know(const struct mcp_sessions *sessions, struct mcp_session session)
{
    const struct owner *owner;
    LIST_FOREACH (owner, &sessions->owners, link)
        if (find_binding(owner, session))
            return true;
    return false;
}
