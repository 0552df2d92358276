/* A hook's word is the workload's, so a verdict here lifts nothing that the sandbox enforces. Only
 * a person's approval leaves a pass, and only for the commands that were shown. */
#include "proxy/approval/gate.h"

#include <string.h>

#include "base/alloc.h"
#include "base/text.h"
#include "proxy/approval/shell.h"

#define PATCH_TOOL "apply_patch"

enum {
    MAX_TOOL_NAME = 256,
};

struct inquiry {
    const struct gate *gate;
    const struct actor *actor;
    json_t *action; /* the request's own members, checked */
    json_t *shown;  /* the commands that the approval is also for: [{subject, rule}] */
    char *rule;
    struct ask_wait *wait;
    void (*done)(void *owner, const json_t *verdict);
    void *owner;
};

struct finding {
    struct ruling by_tool, by_command;
    json_t *denied; /* the subject of the first command that is */
    json_t *asked;  /* as `shown` */
};

json_t *gate_propose(const struct gate *gate, const json_t *request, const struct actor *actor,
                     struct error *err)
{
    struct ask ask = { ASK_NETWORK, .actor = actor };
    scoped_json json_t *subject = subject_of_proposal(request, &ask.reason, err);
    if (!subject)
        return NULL;
    struct ruling ruling = subject_judge(*gate->policy, ASK_NETWORK, subject);
    if (ruling.standing == STANDING_ALLOWED)
        return json_pack("{s:s, s:s}", "state", "allowed", "rule", ruling.rule);
    if (ruling.standing == STANDING_DENIED) {
        scoped_free char *cited = audit_cite(gate->audit, ruling.rule);
        error_set(err, "rule_denied", "%s is denied (%s)", json_get_string(subject, "host"), cited);
        error_set_hint(err, "no approval overrides a deny; a person must change the policy");
        return NULL;
    }
    ask.subject = subject;
    ask.rule = ruling.standing == STANDING_ASKED ? ruling.rule : NULL;
    ask.locked = ask.rule && ruling.locked;
    return json_incref((json_t *)asks_open(gate->asks, &ask, err));
}

static bool is_text(const json_t *value)
{
    return json_string_length(value) > 0;
}

static bool is_name(const json_t *value)
{
    return is_text(value) && json_string_length(value) <= MAX_TOOL_NAME;
}

static bool is_words(const json_t *value)
{
    for (size_t i = 0; i < json_array_size(value); i++)
        if (!json_is_string(json_array_get(value, i)))
            return false;
    return json_array_size(value) > 0;
}

static const struct member {
    const char *name, *as; /* in a request, and in a subject */
    bool (*is_valid)(const json_t *value);
    const char *needs, *excludes;
} members[] = {
    { "tool", "tool", is_name },
    { "input", "input", NULL, "tool" },
    { "command", "line", is_text, NULL, "argv" },
    { "argv", "argv", is_words },
    { "program", "program", is_text, "argv" },
    { "workdir", "workdir", is_text },
    { "patch", "patch", is_text, NULL, "question" },
    { "question", "question", is_text },
    { "options", "options", is_words, "question" },
};

static bool has(const json_t *object, const char *member)
{
    return member && json_object_get(object, member);
}

static bool runs_something(const json_t *action)
{
    return has(action, "line") || has(action, "argv");
}

static json_t *bad_action(struct error *err)
{
    error_set_hint(err, "send `tool` and `input`, `command`, `argv`, `patch` or `question`");
    return NULL;
}

/* A member that is not understood is refused: it might be the one that mattered. */
static json_t *read_action(const json_t *request, struct error *err)
{
    scoped_json json_t *action = json_object();
    const char *name;
    json_t *value;
    json_object_foreach ((json_t *)request, name, value) {
        const struct member *member = members, *end = members + ARRAY_LEN(members);
        while (member < end && strcmp(member->name, name) != 0)
            member++;
        if (member == end || (member->is_valid && !member->is_valid(value)) ||
            (member->needs && !has(request, member->needs)) || has(request, member->excludes)) {
            error_set(err, "bad_request", "`%.64s` is unknown, malformed or out of place", name);
            return bad_action(err);
        }
        json_object_set(action, member->as, value);
    }
    bool is_text_only = has(action, "patch") || has(action, "question");
    if (runs_something(action) ? is_text_only : !is_text_only && !has(action, "tool")) {
        error_set(err, "bad_request", "the gate is asked about one action at a time");
        return bad_action(err);
    }
    if (has(action, "patch") && !has(action, "tool"))
        json_object_set_new(action, "tool", json_string(PATCH_TOOL));
    return move_ptr(&action);
}

static void finding_free(struct finding *finding)
{
    json_decref(finding->denied);
    json_decref(finding->asked);
}

/* A command whose words or directory cannot be known yet is left for the sandbox to ask about. */
static struct finding examine(const struct policy *policy, const json_t *action)
{
    struct finding found = { subject_judge(policy, ASK_TOOL, action), .asked = json_array() };
    scoped_json json_t *commands =
        has(action, "argv")
            ? json_pack("[{s:O, s:b}]", "argv", json_object_get(action, "argv"), "exact", true)
            : shell_commands(json_get_string(action, "line") ?: "");
    for (size_t i = 0; i < json_array_size(commands) && !found.denied; i++) {
        const json_t *command = json_array_get(commands, i);
        scoped_json json_t *subject = json_pack(
            "{s:O*, s:O, s:O*}", "program", json_object_get(action, "program"), "argv",
            json_object_get(command, "argv"), "workdir", json_object_get(action, "workdir"));
        struct ruling ruling = subject_judge(policy, ASK_COMMAND, subject);
        if (ruling.standing == STANDING_DENIED) {
            found.by_command = ruling;
            found.denied = json_incref(subject);
        } else if (ruling.standing == STANDING_ASKED && json_get_bool(command, "exact") &&
                   has(action, "workdir")) {
            found.by_command = found.by_command.locked ? found.by_command : ruling;
            json_array_append_new(found.asked,
                                  json_pack("{s:O, s:s}", "subject", subject, "rule", ruling.rule));
        }
    }
    return found;
}

/* Records the verdict too. `code` is NULL to allow. */
static json_t *conclude(const struct gate *gate, const struct actor *actor, const json_t *action,
                        const char *rule, const char *code, const char *reason)
{
    const char *tool = json_get_string(action, "tool");
    if (tool &&
        !audit_tool(gate->audit, actor, tool, code ? AUDIT_REFUSED : AUDIT_ALLOWED,
                    rule ?: "default-allow", reason) &&
        !code)
        return json_pack("{s:s, s:s, s:s}", "decision", "deny", "code", "audit_failed", "reason",
                         AUDIT_FAILURE_REASON);
    scoped_free char *cited = rule ? audit_cite(gate->audit, rule) : NULL;
    scoped_free char *text = cited ? xasprintf("%s (%s)", reason, cited) : xstrdup(reason);
    return json_pack("{s:s, s:s*, s:o, s:s*, s:s*, s:i}", "decision", code ? "deny" : "allow",
                     "code", code, "reason", json_escaped(text), "rule", rule, "layer",
                     rule ? audit_layer(gate->audit, rule) : NULL, "revision",
                     (int)audit_revision(gate->audit));
}

/* NULL if nothing denies it. */
static json_t *deny(const struct gate *gate, const struct actor *actor, const json_t *action,
                    const struct finding *found)
{
    if (found->by_tool.standing == STANDING_DENIED)
        return conclude(gate, actor, action, found->by_tool.rule, "tool_denied",
                        "a rule denies this tool");
    scoped_strv struct strv argv = { 0 };
    if (!found->denied || !json_to_strv(json_object_get(found->denied, "argv"), &argv))
        return NULL;
    const char *rule = found->by_command.rule, *reason = "a rule denies this command";
    audit_command(gate->audit, actor, json_get_string(action, "program") ?: argv.items[0], &argv,
                  AUDIT_REFUSED, rule, reason);
    return conclude(gate, actor, NULL, rule, "command_denied", reason);
}

void inquiry_free(struct inquiry *inquiry)
{
    if (!inquiry)
        return;
    ask_wait_free(inquiry->wait);
    json_decref(inquiry->action);
    json_decref(inquiry->shown);
    free(inquiry->rule);
    free(inquiry);
}

static void leave_passes(const struct inquiry *inquiry, const char *id)
{
    for (size_t i = 0; i < json_array_size(inquiry->shown); i++) {
        const json_t *command = json_array_get(inquiry->shown, i);
        asks_pass(inquiry->gate->asks, id,
                  &(struct ask){ ASK_COMMAND, json_object_get(command, "subject"),
                                 json_get_string(command, "rule") });
    }
}

static void on_answer(void *owner, const struct ask_answer *answer)
{
    struct inquiry *inquiry = owner;
    inquiry->wait = NULL;
    scoped(finding_free) struct finding found = examine(*inquiry->gate->policy, inquiry->action);
    scoped_json json_t *verdict = deny(inquiry->gate, inquiry->actor, inquiry->action, &found);
    if (!verdict) {
        if (answer->approved)
            leave_passes(inquiry, answer->approval);
        verdict = conclude(inquiry->gate, inquiry->actor, inquiry->action, inquiry->rule,
                           answer->code, answer->reason);
        json_object_set_new(verdict, "answer", json_string(answer->text));
    }
    json_object_set_new(verdict, "approval", json_string(answer->approval));
    struct inquiry was = *inquiry;
    inquiry_free(inquiry);
    was.done(was.owner, verdict);
}

/* False if nothing asks. */
static bool choose_ask(const json_t *action, const struct finding *found, struct ask *ret)
{
    bool tool_asks = found->by_tool.standing == STANDING_ASKED;
    struct ruling ruling = tool_asks ? found->by_tool : found->by_command;
    *ret = (struct ask){ ASK_COMMAND, action, ruling.rule, .locked = ruling.locked };
    if (has(action, "question"))
        ret->kind = ASK_QUESTION;
    else if (tool_asks)
        ret->kind = has(action, "patch") ? ASK_PATCH : ASK_TOOL;
    else if (json_array_size(found->asked) == 1)
        ret->subject = json_object_get(json_array_get(found->asked, 0), "subject");
    return ret->kind != ASK_COMMAND || json_array_size(found->asked) > 0;
}

json_t *gate_ask(const struct gate *gate, const json_t *request, const struct actor *actor,
                 void (*done)(void *owner, const json_t *verdict), void *owner,
                 struct inquiry **ret_inquiry, struct error *err)
{
    scoped_json json_t *action = read_action(request, err);
    if (!action)
        return NULL;
    scoped(finding_free) struct finding found = examine(*gate->policy, action);
    struct ask ask;
    json_t *denial = deny(gate, actor, action, &found);
    if (denial || !choose_ask(action, &found, &ask))
        return denial
                   ?: conclude(gate, actor, action, found.by_tool.rule, NULL,
                               "no rule denies it or asks about it");
    ask.actor = actor;
    struct inquiry *inquiry = xnew(struct inquiry);
    *inquiry = (struct inquiry){ gate,
                                 actor,
                                 json_incref(action),
                                 json_incref(found.asked),
                                 ask.rule ? xstrdup(ask.rule) : NULL,
                                 .done = done,
                                 owner };
    inquiry->wait = asks_raise(gate->asks, &ask, on_answer, inquiry);
    *ret_inquiry = inquiry;
    return NULL;
}
