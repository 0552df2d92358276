#include "inbound/reply.h"

#include "base/alloc.h"
#include "http/message.h"
#include "inbound/card.h"
#include "inbound/detour.h"
#include "inbound/lists.h"
#include "inbound/mcp.h"
#include "inbound/sse.h"
#include "protocol/a2a_card.h"
#include "protocol/hearing.h"

/* What an answer is looked at for. */
enum {
    OPENS_SESSION = 1 << 0,
    ENDS_SESSION = 1 << 1,
    LISTS = 1 << 2,
    STREAM = 1 << 3,      /* of a GET: it may carry an endpoint, and any result */
    ONLY_STREAM = 1 << 4, /* that GET was allowed for nothing else */
    CARD = 1 << 5,
};

struct reply_edit {
    const struct admission *admission;
    struct mcp_sessions *sessions;
    unsigned concerns;
    enum {
        PASSING,
        HOLDING,
        STREAMING
    } mode;
    bool grpc;
    const char *sandbox;
    char *caller, *origin, *path;
    char *session;  /* that is to end */
    char *endpoint; /* that this stream announced */
    struct sse events;
    struct buf held, out;
};

static char *copy_of(struct cursor text)
{
    return xstrndup(text.data ?: "", text.len);
}

static bool unreadable(const char *why, struct error *err)
{
    error_set(err, "reply_unreadable", "the service's answer %s", why);
    return fail_hint(err, "Check that the server speaks the service's protocol at this path.");
}

/* The request */

static unsigned mcp_concerns(const struct judgement *judgement, const struct http_head *request)
{
    const struct classification *found = &judgement->state->found;
    if (cursor_is(request->method, "GET"))
        return STREAM | (found->count > 0 && !judgement->matcher ? ONLY_STREAM : 0);
    if (cursor_is(request->method, "DELETE"))
        return http_find_field(request, "mcp-session-id") ? ENDS_SESSION : 0;
    if (found->count == 0)
        return http_find_field(request, "mcp-session-id") ? 0 : OPENS_SESSION;
    unsigned concerns = 0;
    for (size_t i = 0; i < found->count; i++) {
        struct cursor name = found->operations[i].name;
        if (cursor_is(name, "initialize"))
            concerns |= OPENS_SESSION;
        else if (name.len > 5 && memcmp(name.data + name.len - 5, "/list", 5) == 0)
            concerns |= LISTS;
    }
    return concerns;
}

struct reply_edit *reply_edit_new(const struct inbound_call *call,
                                  const struct judgement *judgement, struct http_head *request)
{
    unsigned concerns = judgement->websocket                  ? 0
                        : judgement->protocol == PROTOCOL_MCP ? mcp_concerns(judgement, request)
                        : card_may_follow(judgement, request) ? CARD
                                                              : 0;
    if (!concerns)
        return NULL;
    struct reply_edit *edit = xnew(struct reply_edit);
    *edit = (struct reply_edit){ call->admission, call->sessions, concerns };
    if (concerns & CARD) {
        edit->sandbox = call->sandbox;
        edit->origin = copy_of(call->origin);
    } else {
        edit->caller = xstrdup(call->caller);
        edit->path = copy_of(judgement->state->target.path);
    }
    if (concerns & ENDS_SESSION)
        edit->session = copy_of(*http_find_field(request, "mcp-session-id"));
    if (concerns & (LISTS | STREAM | CARD))
        http_remove_field(request, "accept-encoding");
    return edit;
}

void reply_edit_revise(struct reply_edit *edit, const struct inbound_call *call)
{
    edit->admission = call->admission;
}

static void drop_endpoint(struct reply_edit *edit)
{
    if (edit->endpoint)
        mcp_sessions_end(edit->sessions, edit->caller,
                         (struct mcp_session){ cursor_of(edit->endpoint) });
    free(move_ptr(&edit->endpoint));
}

void reply_edit_free(struct reply_edit *edit)
{
    if (!edit)
        return;
    drop_endpoint(edit);
    sse_free(&edit->events);
    buf_free(&edit->held);
    buf_free(&edit->out);
    free(edit->caller);
    free(edit->origin);
    free(edit->path);
    free(edit->session);
    free(edit);
}

/* Events */

/* RFC 3986, 5.2.2, as far as path and query go. */
static char *resolve(const char *base, struct cursor reference)
{
    scoped_free char *text = copy_of(cursor_trimmed(reference));
    text[strcspn(text, "#")] = '\0';
    if (text[0] == '/' || text[strcspn(text, ":/?")] == ':')
        return move_ptr(&text);
    const char *slash = strrchr(base, '/');
    size_t kept = text[0] && text[0] != '?' && slash ? (size_t)(slash - base) + 1 : strlen(base);
    return xasprintf("%.*s%s", (int)kept, base, text);
}

/* The caller is told the path alone: the server's own address is of no use to it. */
static bool bind_endpoint(struct reply_edit *edit, struct cursor data, struct buf *changed,
                          struct error *err)
{
    scoped_free char *url = resolve(edit->path, data);
    scoped(target_free) struct target target = { 0 };
    drop_endpoint(edit);
    if (strpbrk(url, "\r\n") || !target_canonicalize(cursor_of(url), false, &target, err) ||
        !mcp_sessions_bind(edit->sessions, edit->caller, (struct mcp_session){ target.text }))
        return unreadable("names an endpoint that cannot be bound to its caller", err);
    edit->endpoint = copy_of(target.text);
    if (!cursor_equal(data, target.text))
        buf_add_text(changed, edit->endpoint);
    return true;
}

static bool edit_event(void *owner, struct cursor type, struct cursor data, struct buf *changed,
                       struct error *err)
{
    struct reply_edit *edit = owner;
    if (edit->sessions && cursor_is(type, "endpoint"))
        return bind_endpoint(edit, data, changed, err);
    return detour_arrive(data, changed) || !admission_has_entries(edit->admission) ||
           lists_filter(edit->admission, data, changed, err);
}

/* The head */

static bool note_session(struct reply_edit *edit, const struct http_head *head, struct error *err)
{
    const struct cursor *id = http_find_field(head, "mcp-session-id");
    struct cursor place = mcp_place(cursor_of(edit->path));
    bool done = head->status / 100 == 2;
    if (edit->session && edit->session[0] && (done || head->status == 404))
        mcp_sessions_end(edit->sessions, edit->caller,
                         (struct mcp_session){ place, cursor_of(edit->session) });
    return !(edit->concerns & OPENS_SESSION) || !done || !id || cursor_empty(id) ||
           mcp_sessions_bind(edit->sessions, edit->caller, (struct mcp_session){ place, *id }) ||
           unreadable("has a session id that is too long", err);
}

bool reply_edit_head(struct reply_edit *edit, struct http_head *head, bool has_body,
                     struct error *err)
{
    if (edit->sessions && edit->path && !note_session(edit, head, err))
        return false;
    if (!has_body || head->status / 100 != 2)
        return true;
    struct cursor type = http_field_value(head, "content-type");
    if (http_text_starts(type, "text/event-stream"))
        edit->mode = edit->concerns & (LISTS | STREAM) ? STREAMING : PASSING;
    else if (edit->concerns & ONLY_STREAM && admission_has_entries(edit->admission))
        return unreadable("to a GET is no stream of events, and the policy allows no other", err);
    else if (edit->concerns & (LISTS | CARD))
        edit->mode = HOLDING;

    const struct cursor *encoding = http_find_field(head, "content-encoding");
    if (edit->mode != PASSING && encoding && !http_text_is(*encoding, "identity")) {
        edit->mode = PASSING;
        return (edit->concerns & CARD) || unreadable("is compressed, though nobody asked", err);
    }
    if (edit->mode == PASSING)
        return true;
    edit->grpc = http_text_starts(type, "application/grpc");
    edit->events = (struct sse){ edit_event, edit, REPLY_MAX_BYTES };
    head->has_length = false;
    http_remove_field(head, "content-length");
    return true;
}

/* The body */

bool reply_edit_body(struct reply_edit *edit, struct cursor in, struct cursor *ret,
                     struct error *err)
{
    *ret = in;
    buf_free(&edit->out);
    if (edit->mode == STREAMING) {
        bool sound = sse_feed(&edit->events, in, &edit->out, err);
        *ret = buf_view(&edit->out);
        return sound;
    }
    if (edit->mode == PASSING)
        return true;
    buf_add(&edit->held, in.data, in.len);
    ret->len = 0;
    if ((edit->concerns & CARD) && edit->held.len > A2A_CARD_MAX_BYTES) {
        edit->mode = PASSING;
        *ret = buf_view(&edit->held);
    }
    return edit->held.len <= REPLY_MAX_BYTES || unreadable("is too long a list to filter", err);
}

bool reply_edit_end(struct reply_edit *edit, struct cursor *ret, struct error *err)
{
    struct cursor body = buf_view(&edit->held);
    *ret = (struct cursor){ "", 0 };
    buf_free(&edit->out);
    if (edit->mode != HOLDING || cursor_empty(&body))
        return true;
    if (edit->concerns & CARD)
        card_readdress(edit->admission, edit->sandbox, cursor_of(edit->origin), edit->grpc, body,
                       &edit->out);
    else if (admission_has_entries(edit->admission) &&
             !lists_filter(edit->admission, body, &edit->out, err))
        return false;
    *ret = edit->out.len > 0 ? buf_view(&edit->out) : body;
    return true;
}
