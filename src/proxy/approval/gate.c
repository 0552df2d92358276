/* A hook's word is the workload's, so a verdict here lifts nothing that the sandbox enforces. Only
 * a person's approval leaves a pass, and only for what was shown. */
#include "proxy/approval/gate.h"

#include <string.h>

#include "base/alloc.h"
#include "base/path.h"
#include "base/text.h"
#include "proxy/approval/request.h"
#include "proxy/approval/shell.h"
#include "proxy/approval/targets.h"
#include "proxy/destination.h"

struct inquiry {
    const struct gate *gate;
    const struct actor *actor;
    json_t *action; /* the request's own members, checked */
    json_t *shown;  /* what the approval is also for: [{kind, subject, rule}] */
    char *rule;
    struct ask_wait *wait;
    void (*done)(void *owner, const json_t *verdict);
    void *owner;
};

struct finding {
    struct ruling by_tool, by_part; /* a part is a command or a host */
    json_t *denied;                 /* the subject of the first command that is */
    json_t *asked;                  /* as `shown` */
    struct destination host;
    struct network_verdict by_host; /* has a rule only if `host` is refused */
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
    const char *locked_by = network_locked_by((*gate->policy)->network);
    if (ruling.standing == STANDING_UNLISTED && locked_by) {
        error_set(err, "rule_locked", "the %s layer has locked the network, and does not open %s",
                  locked_by, json_get_string(subject, "host"));
        error_set_hint(err, "no approval loosens a lock; a person must change that layer");
        return NULL;
    }
    ask.subject = subject;
    ask.rule = ruling.standing == STANDING_ASKED ? ruling.rule : NULL;
    ask.locked = ask.rule && ruling.locked;
    return json_incref((json_t *)asks_open(gate->asks, &ask, err));
}

static bool has(const json_t *object, const char *member)
{
    return json_object_get(object, member);
}

static void finding_free(struct finding *finding)
{
    json_decref(finding->denied);
    json_decref(finding->asked);
}

static void add_asked(struct finding *found, enum ask_kind kind, json_t *subject,
                      struct ruling ruling)
{
    found->by_part = found->by_part.locked ? found->by_part : ruling;
    json_array_append_new(found->asked, json_pack("{s:s, s:O, s:s}", "kind", ask_kind_name(kind),
                                                  "subject", subject, "rule", ruling.rule));
}

/* The agent that will connect is among the hook's ancestors, so the hook stands in for it. */
static void examine_url(const struct policy *policy, const struct actor *actor, const char *url,
                        struct finding *found)
{
    struct destination *to = &found->host;
    if (!url || !target_of_url(url, to))
        return;
    struct network_verdict verdict = network_decide(
        policy->network, &(struct network_query){ &to->host, to->port, &actor->programs });
    scoped_json json_t *subject = json_pack("{s:s, s:i}", "host", to->host.name, "port", to->port);
    if (verdict.ask)
        add_asked(found, ASK_NETWORK, subject,
                  (struct ruling){ STANDING_ASKED, verdict.rule, verdict.locked });
    else if (!verdict.allowed)
        found->by_host = verdict;
}

/* A command whose words or directory cannot be known yet is left for the sandbox to ask about. */
static struct finding examine(const struct policy *policy, const struct actor *actor,
                              const json_t *action)
{
    const char *tool = json_get_string(action, "tool");
    struct finding found = { subject_judge_tool(policy, tool), .asked = json_array() };
    examine_url(policy, actor, json_get_string(action, "url"), &found);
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
            found.by_part = ruling;
            found.denied = json_incref(subject);
        } else if (ruling.standing == STANDING_ASKED && json_get_bool(command, "exact") &&
                   has(action, "workdir")) {
            add_asked(&found, ASK_COMMAND, subject, ruling);
        }
        if (!found.by_host.rule)
            found.by_host =
                target_denied_in_words(policy, json_object_get(command, "argv"), &found.host);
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

static json_t *deny_host(const struct gate *gate, const struct actor *actor,
                         const struct finding *found)
{
    const struct destination *to = &found->host;
    scoped_free char *remedy =
        destination_remedy((*gate->policy)->network, to, found->by_host.reason, NULL);
    struct audit_connection event = destination_event(to, actor, NULL);
    event.rule = found->by_host.rule;
    event.reason = network_reason_text(found->by_host.reason);
    event.remedy = remedy;
    audit_connection_refused(gate->audit, &event);
    scoped_free char *reason = xasprintf("%s port %u: %s", to->host.name, to->port, event.reason);
    return conclude(gate, actor, NULL, event.rule, "network_denied", reason);
}

static json_t *deny_writes(const struct gate *gate, const struct actor *actor, const json_t *paths)
{
    const struct policy *policy = *gate->policy;
    for (size_t i = 0; i < json_array_size(paths); i++) {
        const char *given = json_string_value(json_array_get(paths, i));
        scoped_free char *path = path_clean(policy->files.workdir, given);
        const char *rule = target_write_rule(&policy->files, path);
        if (!rule)
            continue;
        audit_file_refusal(gate->audit, actor, "write", path, rule, "");
        const char *layer = policy_path_layer(policy, rule, path);
        scoped_free char *reason =
            xasprintf("%.1024s may not be written (rule %s, layer %s)", path, rule, layer);
        json_t *verdict = conclude(gate, actor, NULL, NULL, "file_denied", reason);
        json_object_set_new(verdict, "rule", json_string(rule));
        json_object_set_new(verdict, "layer", json_string(layer));
        return verdict;
    }
    return NULL;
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
        return found->by_host.rule ? deny_host(gate, actor, found)
                                   : deny_writes(gate, actor, json_object_get(action, "writes"));
    const char *rule = found->by_part.rule, *reason = "a rule denies this command";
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

static enum ask_kind kind_of_call(const json_t *action)
{
    return has(action, "patch") ? ASK_PATCH : ASK_TOOL;
}

/* For the sandbox, which will see the same parts, and for the agent's own prompt about the call. */
static void leave_passes(const struct inquiry *inquiry, const char *id)
{
    if (has(inquiry->action, "prompt"))
        return;
    for (size_t i = 0; i < json_array_size(inquiry->shown); i++) {
        const json_t *part = json_array_get(inquiry->shown, i);
        asks_pass(inquiry->gate->asks, id,
                  &(struct ask){ ask_kind_of(part), json_object_get(part, "subject"),
                                 json_get_string(part, "rule") });
    }
    if (!has(inquiry->action, "tool"))
        return;
    scoped_json json_t *prompt = json_copy(inquiry->action);
    json_object_set_new(prompt, "prompt", json_true());
    asks_pass(inquiry->gate->asks, id, &(struct ask){ kind_of_call(prompt), prompt });
}

static void on_answer(void *owner, const struct ask_answer *answer)
{
    struct inquiry *inquiry = owner;
    inquiry->wait = NULL;
    scoped(finding_free) struct finding found =
        examine(*inquiry->gate->policy, inquiry->actor, inquiry->action);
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
    struct ruling ruling = tool_asks ? found->by_tool : found->by_part;
    *ret = (struct ask){ ASK_COMMAND, action, ruling.rule, .locked = ruling.locked };
    if (has(action, "prompt")) {
        *ret = (struct ask){ kind_of_call(action), action };
    } else if (has(action, "question")) {
        ret->kind = ASK_QUESTION;
    } else if (tool_asks) {
        ret->kind = kind_of_call(action);
    } else if (json_array_size(found->asked) == 1) {
        const json_t *part = json_array_get(found->asked, 0);
        ret->kind = ask_kind_of(part);
        ret->subject = json_object_get(part, "subject");
    }
    return ret->kind != ASK_COMMAND || json_array_size(found->asked) > 0;
}

/* The whole of a call, for a person who is asked about one part of it. NULL if it adds nothing. */
static char *describe_whole(const json_t *action, const struct ask *ask)
{
    const char *whole = json_get_string(action, "line") ?: json_get_string(action, "url");
    scoped_json json_t *part =
        json_pack("{s:s, s:O}", "kind", ask_kind_name(ask->kind), "subject", ask->subject);
    scoped_free char *summary = approval_summary(part);
    if (!whole || ask->subject == action || strcmp(whole, summary) == 0)
        return NULL;
    size_t len = strnlen(whole, SUBJECT_MAX_REASON);
    while ((whole[len] & 0xc0) == 0x80)
        len--;
    return xasprintf("part of: %.*s%s", (int)len, whole, whole[len] ? " [and more]" : "");
}

static json_t *leave_to_screen(const struct gate *gate, const struct actor *actor,
                               const json_t *action)
{
    const char *about = json_get_string(action, "line") ?: json_get_string(action, "url");
    about = about ?: json_string_value(json_array_get(json_object_get(action, "writes"), 0));
    scoped_free char *reason =
        xasprintf("the agent asks in its own screen%s%.256s", about ? ": " : "", about ?: "");
    json_t *verdict = conclude(gate, actor, action, "agent-prompt", NULL, reason);
    if (!has(verdict, "code"))
        json_object_set_new(verdict, "decision", json_string("prompt"));
    return verdict;
}

json_t *gate_ask(const struct gate *gate, const json_t *request, const struct actor *actor,
                 void (*done)(void *owner, const json_t *verdict), void *owner,
                 struct inquiry **ret_inquiry, struct error *err)
{
    scoped_json json_t *action = gate_read_request(request, err);
    if (!action)
        return NULL;
    scoped(finding_free) struct finding found = examine(*gate->policy, actor, action);
    struct ask ask;
    json_t *denial = deny(gate, actor, action, &found);
    if (denial || !choose_ask(action, &found, &ask))
        return denial
                   ?: conclude(gate, actor, action, found.by_tool.rule, NULL,
                               "no rule denies it or asks about it");
    if (has(action, "prompt") && gate->is_watched(gate->owner) && !asks_has_pass(gate->asks, &ask))
        return leave_to_screen(gate, actor, action);
    scoped_free char *whole = describe_whole(action, &ask);
    ask.reason = whole;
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
