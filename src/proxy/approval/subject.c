#include "proxy/approval/subject.h"

#include <string.h>

#include "base/alloc.h"
#include "base/text.h"
#include "policy/action.h"
#include "policy/command.h"
#include "policy/network.h"

enum {
    DEFAULT_PORT = 443,
};

static json_t *bad_proposal(struct error *err)
{
    error_set_hint(err, "send {\"host\": \"example.com\", \"port\": 443, \"reason\": \"why\"}");
    return NULL;
}

json_t *subject_of_proposal(const json_t *request, const char **ret_reason, struct error *err)
{
    struct host host;
    const char *why = "is missing";
    const json_t *name = json_object_get(request, "host"), *port = json_object_get(request, "port");
    const json_t *reason = json_object_get(request, "reason");
    uint64_t number = port ? (uint64_t)json_integer_value(port) : DEFAULT_PORT;
    if (json_is_string(port) && !text_to_number(json_string_value(port), UINT16_MAX, &number))
        number = 0;
    if (!json_is_string(name) || !host_parse(cursor_trimmed(json_view(name)), &host, &why)) {
        error_set(err, "bad_request", "a proposal names one exact host, and this one %s", why);
        return bad_proposal(err);
    }
    if (number < 1 || number > UINT16_MAX) {
        error_set(err, "bad_request", "a proposal's port is a number from 1 to 65535");
        return bad_proposal(err);
    }
    if (reason && (!json_is_string(reason) || json_string_length(reason) > SUBJECT_MAX_REASON)) {
        error_set(err, "bad_request", "a proposal's reason is text of up to %d bytes",
                  SUBJECT_MAX_REASON);
        return bad_proposal(err);
    }
    *ret_reason = json_string_value(reason);
    return json_pack("{s:s, s:i}", "host", host.name, "port", (int)number);
}

static struct ruling ruling_of(struct action_verdict verdict)
{
    static const enum standing standings[] = {
        [ACTION_ALLOW] = STANDING_ALLOWED,
        [ACTION_ASK] = STANDING_ASKED,
        [ACTION_DENY] = STANDING_DENIED,
    };
    return (struct ruling){ standings[verdict.effect], verdict.rule, verdict.locked };
}

static struct ruling judge_host(const struct policy *policy, const json_t *subject, bool held)
{
    struct host host;
    if (!host_parse(json_view(json_object_get(subject, "host")), &host, NULL))
        return (struct ruling){ STANDING_DENIED, NETWORK_DEFAULT_RULE };
    struct network_query query = { &host, (uint16_t)json_get_integer(subject, "port"),
                                   &(struct strv){ 0 } };
    struct network_verdict verdict = network_decide(policy->network, &query);
    /* A connection was held, so its program is one of those that the host is open to. */
    if (held && verdict.reason == NETWORK_NO_PROGRAM)
        return ruling_of(rulebook_decide_host(policy->rules, &host, query.port));
    bool unlisted = verdict.reason <= NETWORK_NO_PROGRAM;
    return (struct ruling){ verdict.allowed ? STANDING_ALLOWED
                            : verdict.ask   ? STANDING_ASKED
                            : unlisted      ? STANDING_UNLISTED
                                            : STANDING_DENIED,
                            verdict.rule, verdict.locked };
}

struct ruling subject_judge_tool(const struct policy *policy, const char *tool)
{
    return tool ? ruling_of(policy_decide_tool(policy, tool)) : (struct ruling){ STANDING_ALLOWED };
}

static struct ruling judge_action(const struct policy *policy, enum ask_kind kind,
                                  const json_t *subject, const json_t *aliases)
{
    struct ruling by_tool = subject_judge_tool(policy, json_get_string(subject, "tool"));
    if (json_get_bool(subject, "prompt") && by_tool.standing != STANDING_DENIED)
        return (struct ruling){ STANDING_ASKED };
    if (kind == ASK_TOOL || kind == ASK_PATCH || by_tool.standing == STANDING_DENIED)
        return by_tool;
    scoped_strv struct strv argv = { 0 };
    if (!json_to_strv(json_object_get(subject, "argv"), &argv) || argv.len == 0)
        return (struct ruling){ STANDING_ASKED, by_tool.rule, by_tool.locked };
    scoped_free char *program = json_to_bytes(json_object_get(subject, "program"));
    scoped_free char *workdir = json_to_bytes(json_object_get(subject, "workdir"));
    size_t count = json_array_size(aliases);
    scoped_strv struct strv names = { 0 };
    scoped_free struct command_alias *others = xcalloc(count + 1, sizeof *others);
    for (size_t i = 0; i < count; i++) {
        const json_t *alias = json_array_get(aliases, i);
        strv_add_owned(&names, json_to_bytes(json_object_get(alias, "name")));
        others[i] =
            (struct command_alias){ names.items[i], (size_t)json_get_integer(alias, "first") };
    }
    return ruling_of(policy_decide_command(
        policy, &(struct command){ program ?: argv.items[0], &argv, workdir, others, count }));
}

struct ruling subject_judge(const struct policy *policy, enum ask_kind kind, const json_t *subject)
{
    return kind == ASK_NETWORK ? judge_host(policy, subject, false)
                               : judge_action(policy, kind, subject, NULL);
}

struct ruling subject_judge_again(const struct policy *policy, const json_t *approval,
                                  const json_t *aliases)
{
    const json_t *subject = json_object_get(approval, "subject");
    enum ask_kind kind = ask_kind_of(approval);
    if (kind == ASK_NETWORK)
        return judge_host(policy, subject, json_object_get(approval, "rule"));
    return judge_action(policy, kind, subject, aliases);
}
