/* The routes of approvals. api.c has decided who may call each. */
#include <string.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "node/api.h"
#include "node/approvals.h"
#include "node/approvals_inbox.h"
#include "node/revision.h"
#include "proxy/approval/subject.h"

enum {
    MAX_TEXT = 16 << 10, /* of an answer or a reason */
    MAX_FLAGS = 16,
    MAX_PROPOSERS = 16,
};

static void reply_with(struct client *client, const json_t *approval)
{
    scoped_json json_t *view = inbox_view(approval, &client->who);
    client_reply(client, view);
}

static bool list(const struct call *call, struct error *err)
{
    const char *id, *sandbox = json_get_string(call->record, "name");
    json_t *approval;
    if (!sandbox && !call->client->who.inside)
        boxes_poll(call->node);
    const json_t *all = inbox_all(call->node, err);
    if (!all)
        return false;
    bool follow = call_says(call, "follow"), settled_too = call_says(call, "all");
    scoped_json json_t *views = json_array();
    if (follow) {
        client_begin(call->client, "application/jsonl");
        inbox_follow(call->client, sandbox, settled_too);
    }
    json_object_foreach ((json_t *)all, id, approval) {
        if (!inbox_shows(approval, &call->client->who) ||
            (!settled_too && !approval_is(approval, "pending")) ||
            (sandbox && strcmp(sandbox, json_get_string(approval, "sandbox")) != 0))
            continue;
        if (follow)
            inbox_send(call->client, approval);
        else
            json_array_append_new(views, inbox_view(approval, &call->client->who));
    }
    return follow || call_reply(call, move_ptr(&views));
}

/* What someone may not see does not exist for them. */
static json_t *find(const struct call *call, struct error *err)
{
    json_t *approval = inbox_find(call->node, call->name, err);
    if (!approval || inbox_shows(approval, &call->client->who))
        return approval;
    inbox_fail_unknown(call->name, err);
    return NULL;
}

static bool get(const struct call *call, struct error *err)
{
    const json_t *approval = find(call, err);
    if (approval && call_says(call, "wait") && approval_is(approval, "pending"))
        inbox_await(call->client, approval);
    else if (approval)
        reply_with(call->client, approval);
    return approval != NULL;
}

/* Gives a reference to it. Hearing its supervisor first may show that it is too late. */
static json_t *find_pending(const struct call *call, struct box **ret_box, struct error *err)
{
    scoped_json json_t *approval = json_incref(find(call, err));
    if (!approval)
        return NULL;
    *ret_box = box_find(call->node, json_get_string(approval, "sandbox"));
    if (*ret_box && approval_is(approval, "pending"))
        return move_ptr(&approval);
    approval_fail_settled(approval, err);
    return NULL;
}

static bool check_text(const json_t *request, const char *member, struct error *err)
{
    const json_t *text = json_object_get(request, member);
    if (!text || (json_is_string(text) && json_string_length(text) <= MAX_TEXT))
        return true;
    error_set(err, "bad_request", "the %s must be UTF-8 text of up to %d KiB", member,
              MAX_TEXT >> 10);
    return fail_hint(err, "give a shorter one");
}

/* Deciding */

static void on_decided(struct client *client, const json_t *result)
{
    struct error err;
    const json_t *approval = inbox_find(client->node, json_get_string(result, "id") ?: "", &err);
    if (approval)
        reply_with(client, approval);
    else
        client_refuse(client, &err);
}

static bool order(struct box *box, const char *what, const json_t *approval, json_t *decision,
                  struct client *client, struct error *err)
{
    return approvals_order(box,
                           json_pack("{s:s, s:O, s:O*}", "do", what, "id",
                                     json_object_get(approval, "id"), "decision", decision),
                           client, on_decided, err);
}

/* An approval that outlasts its ask: a revision, and perhaps a line in the project's file. */
struct granting {
    struct node *node;
    struct client *client; /* NULL if it has left */
    json_t *approval, *decision, *change;
    bool save;
};

static void granting_free(struct granting *granting)
{
    json_decref(granting->approval);
    json_decref(granting->decision);
    json_decref(granting->change);
    free(granting);
}

static void forget_granting(struct client *client)
{
    struct granting *granting = move_ptr(&client->state);
    granting->client = NULL;
}

static bool save(struct granting *granting, const char *sandbox, struct error *err)
{
    if (!revision_save_grant(granting->node, sandbox, json_object_get(granting->change, "grant"),
                             err))
        return false;
    json_object_set_new(granting->decision, "scope", json_string("project"));
    return true;
}

static void on_granted(void *owner, const struct error *failure, const json_t *answer)
{
    struct granting *granting = owner;
    const char *sandbox = json_get_string(granting->approval, "sandbox");
    struct error err, unsent;
    bool fine = !failure && (!granting->save || save(granting, sandbox, &err));
    if (!failure)
        inbox_grant(granting->node, granting->approval, granting->decision);
    struct box *box = box_find(granting->node, sandbox);
    if (box)
        order(box, failure ? "expect" : "decide", granting->approval,
              failure ? NULL : granting->decision, NULL, &unsent);
    if (granting->client && fine)
        reply_with(granting->client, granting->approval);
    else if (granting->client)
        client_refuse(granting->client, failure ?: &err);
    granting_free(granting);
}

static json_t *change_for(const json_t *approval)
{
    return json_pack("{s:{s:O, s:O}}", "grant", "kind", json_object_get(approval, "kind"),
                     "subject", json_object_get(approval, "subject"));
}

static bool grant(const struct call *call, struct box *box, json_t *approval, json_t *decision,
                  bool to_project, struct error *err)
{
    struct granting *granting = xnew(struct granting);
    *granting = (struct granting){
        .node = call->node,
        .client = call->client,
        .approval = json_incref(approval),
        .decision = json_incref(decision),
        .change = change_for(approval),
        .save = to_project,
    };
    scoped_json json_t *cause =
        json_pack("{s:s, s:O, s:O}", "kind", "approval", "approval",
                  json_object_get(approval, "id"), "actor", json_object_get(decision, "by"));
    /* The revision is pushed no sooner than the loop's next turn, and so after this order. */
    if (!revision_make(call->node, box->record, granting->change, cause, on_granted, granting,
                       err)) {
        granting_free(granting);
        return false;
    }
    order(box, "expect", approval, decision, NULL, err);
    call->client->state = granting;
    call->client->forget = forget_granting;
    return true;
}

static void on_rehearsed(void *client, const struct error *failure, const json_t *answer)
{
    ((struct client *)client)->forget = NULL;
    scoped_json json_t *changes =
        json_pack("{s:O*, s:O*}", "widens", json_object_get(answer, "widens"), "narrows",
                  json_object_get(answer, "narrows"));
    if (failure)
        client_refuse(client, failure);
    else
        client_reply(client, changes);
}

static void forget_rehearsal(struct client *client)
{
    revision_disown(client->node, client);
}

/* Says what a grant would change, and changes nothing. */
static bool rehearse(const struct call *call, const struct box *box, const json_t *approval,
                     struct error *err)
{
    scoped_json json_t *change = change_for(approval);
    json_object_set_new(change, "dry_run", json_true());
    if (!revision_make(call->node, box->record, change, NULL, on_rehearsed, call->client, err))
        return false;
    call->client->forget = forget_rehearsal;
    return true;
}

static const char *choose_scope(const json_t *request, const json_t *approval, struct error *err)
{
    const json_t *given = json_object_get(request, "scope");
    const char *scope = given ? json_string_value(given) ?: "" : inbox_default_scope(approval);
    if (inbox_offers(approval, scope))
        return scope;
    if (strcmp(scope, "project") == 0 && inbox_offers(approval, "sandbox"))
        error_set(err, "rule_locked", "an approval of the locked rule %s cannot be saved",
                  json_get_string(approval, "rule") ?: "-");
    else
        error_set(err, "scope_invalid", "approval %s cannot be given with the scope '%.20s'",
                  json_get_string(approval, "id"), scope);
    error_set_hint(err, "approve it with --%s", inbox_default_scope(approval));
    return NULL;
}

static json_t *decision_of(const struct call *call, bool approved, const char *scope,
                           const char *member)
{
    scoped_free char *by = client_actor(call->client);
    return json_pack("{s:b, s:s*, s:s, s:O*}", "approved", approved, "scope", scope, "by", by,
                     member, json_object_get(call->request, member));
}

static bool approve(const struct call *call, struct error *err)
{
    struct box *box;
    scoped_json json_t *approval = find_pending(call, &box, err);
    const char *scope = approval ? choose_scope(call->request, approval, err) : NULL;
    if (!scope || !check_text(call->request, "answer", err))
        return false;
    if (json_object_get(call->request, "answer") && ask_kind_of(approval) != ASK_QUESTION) {
        error_set(err, "usage", "approval %s is not a question", call->name);
        return fail_hint(err, "leave out --answer");
    }
    bool once = strcmp(scope, "once") == 0;
    if (json_get_bool(call->request, "dry_run"))
        return once ? call_reply(call, json_pack("{s:[], s:[]}", "widens", "narrows"))
                    : rehearse(call, box, approval, err);
    scoped_json json_t *decision = decision_of(call, true, once ? "once" : "sandbox", "answer");
    return once ? order(box, "decide", approval, decision, call->client, err)
                : grant(call, box, approval, decision, strcmp(scope, "project") == 0, err);
}

static bool reject(const struct call *call, struct error *err)
{
    struct box *box;
    scoped_json json_t *approval = find_pending(call, &box, err);
    if (!approval || !check_text(call->request, "reason", err))
        return false;
    scoped_json json_t *decision = decision_of(call, false, NULL, "reason");
    return order(box, "decide", approval, decision, call->client, err);
}

/* Advising */

static json_t *list_in(json_t *approval, const char *member)
{
    if (!json_is_array(json_object_get(approval, member)))
        json_object_set_new(approval, member, json_array());
    return json_object_get(approval, member);
}

static bool advise(const struct call *call, bool escalated, struct error *err)
{
    struct box *box;
    scoped_json json_t *approval = find_pending(call, &box, err);
    if (!approval || !check_text(call->request, "reason", err))
        return false;
    if (json_array_size(json_object_get(approval, "flags")) == MAX_FLAGS) {
        error_set(err, "approval_limit", "approval %s has %d flags already", call->name, MAX_FLAGS);
        return fail_hint(err, "leave it to a person now");
    }
    scoped_free char *by = client_actor(call->client);
    const char *reason = json_get_string(call->request, "reason") ?: "no reason given";
    json_array_append_new(list_in(approval, "flags"),
                          json_pack("{s:s, s:s, s:b, s:I}", "by", by, "reason", reason, "escalated",
                                    escalated, "time", (json_int_t)clock_ms(CLOCK_REALTIME)));
    scoped_json json_t *note =
        json_pack("{s:s, s:s, s:o, s:b, s:s, s:s}", "kind", "approval", "operation",
                  escalated ? "escalate" : "flag", "title",
                  json_sprintf("%s: %s", escalated ? "escalated" : "flagged", reason), "allowed",
                  true, "actor", by, "uid", call->name);
    box_note(call->node, box->record, note);
    if (escalated && !json_get_bool(approval, "escalated")) {
        json_object_set_new(approval, "escalated", json_true());
        notify_user(call->node, approval);
    }
    if (!inbox_update(call->node, approval, err))
        return false;
    reply_with(call->client, approval);
    return true;
}

static bool flag(const struct call *call, struct error *err)
{
    return advise(call, false, err);
}

static bool escalate(const struct call *call, struct error *err)
{
    return advise(call, true, err);
}

/* Proposing */

static void on_proposed(struct client *client, const json_t *result)
{
    struct error err;
    if (!json_get_string(result, "id")) {
        client_reply(client, result);
        return;
    }
    json_t *approval = inbox_find(client->node, json_get_string(result, "id"), &err);
    if (approval && !inbox_shows(approval, &client->who) &&
        json_array_size(list_in(approval, "proposers")) < MAX_PROPOSERS) {
        json_array_append_new(list_in(approval, "proposers"), json_string(client->who.name));
        approval = inbox_update(client->node, approval, &err) ? approval : NULL;
    }
    if (approval)
        reply_with(client, approval);
    else
        client_refuse(client, &err);
}

static bool propose(const struct call *call, struct error *err)
{
    const char *reason = NULL;
    json_t *proposal = subject_of_proposal(call->request, &reason, err);
    json_object_set_new(proposal, "reason", json_string(reason));
    return proposal &&
           approvals_order(call->box,
                           json_pack("{s:s, s:o}", "do", "propose", "proposal", proposal),
                           call->client, on_proposed, err);
}

static bool get_refusals(const struct call *call, struct error *err)
{
    return approvals_order(call->box, json_pack("{s:s}", "do", "refusals"), call->client,
                           client_reply, err);
}

const struct api_route approval_routes[] = {
    { "GET", "/v1/approvals", NO_SANDBOX, list },
    { "GET", "/v1/approvals/*", NO_SANDBOX, get },
    { "POST", "/v1/approvals/*/approve", NO_SANDBOX, approve },
    { "POST", "/v1/approvals/*/reject", NO_SANDBOX, reject },
    { "POST", "/v1/approvals/*/flag", NO_SANDBOX, flag },
    { "POST", "/v1/approvals/*/escalate", NO_SANDBOX, escalate },
    { "GET", "/approvals", ANY_SANDBOX, list },
    { "POST", "/proposals", RUNNING_SANDBOX, propose },
    { "GET", "/refusals", RUNNING_SANDBOX, get_refusals },
    { 0 },
};
