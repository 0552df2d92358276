#include "supervisor/commands.h"

#include "base/alloc.h"
#include "base/text.h"
#include "policy/action.h"
#include "policy/command.h"
#include "proxy/approval/asks.h"
#include "sandbox/messages.h"
#include "supervisor/inside.h"

#define FAULT_RULE "commands"

enum {
    MAX_SHOWN = 200, /* bytes of a command, in the line that refuses it */
    MAX_APPROVED = 16,
    MAX_WAITING = 32 << 20, /* bytes: beyond a bridge, no process need stand behind an exec */
};

struct execution {
    LIST_ENTRY(execution) entry;
    struct supervisor *sup;
    uint32_t id, started;
    size_t size;
    struct actor actor;
    char *program, *workdir;
    struct strv argv;
    struct buf aliases; /* of struct command_alias */
    char *rule;         /* that asks */
    struct ask_wait *wait;
};

struct commands {
    LIST_HEAD(, execution) waiting;
    size_t waiting_size;
    struct execution *approved[MAX_APPROVED]; /* the latest */
    size_t next_approved;
};

static struct command command_of(const struct execution *execution)
{
    return (struct command){ execution->program, &execution->argv, execution->workdir,
                             (const void *)execution->aliases.data,
                             execution->aliases.len / sizeof(struct command_alias) };
}

static void execution_free(struct execution *execution)
{
    if (!execution)
        return;
    struct command command = command_of(execution);
    for (size_t i = 0; i < command.alias_count; i++)
        free(command.aliases[i].name);
    buf_free(&execution->aliases);
    strv_free(&execution->actor.programs);
    strv_free(&execution->argv);
    free(execution->program);
    free(execution->workdir);
    free(execution->rule);
    free(execution);
}

static void stop_waiting(struct execution *execution)
{
    LIST_REMOVE(execution, entry);
    execution->sup->commands->waiting_size -= execution->size;
    if (execution->wait)
        ask_wait_free(move_ptr(&execution->wait));
}

static void answer(const struct execution *execution, const char *refusal)
{
    scoped_buf struct buf body = { 0 };
    buf_put_u32(&body, execution->id);
    buf_put_string(&body, refusal);
    inside_tell(execution->sup, INIT_EXEC_VERDICT, buf_view(&body), -1);
}

static bool record(const struct execution *execution, enum audit_outcome outcome, const char *rule,
                   const char *reason)
{
    return audit_command(execution->sup->audit, &execution->actor, execution->program,
                         &execution->argv, outcome, rule, reason);
}

static void refuse(const struct execution *execution, const char *rule, const char *reason)
{
    scoped_buf struct buf words = { 0 }, line = { 0 };
    for (size_t i = 0; i < execution->argv.len && words.len <= MAX_SHOWN; i++)
        buf_printf(&words, "%s%.*s", i > 0 ? " " : "", MAX_SHOWN + 1, execution->argv.items[i]);
    scoped_free char *cited = audit_cite(execution->sup->audit, rule);
    scoped_free char *why = xasprintf("%s (%s)", reason, cited);
    buf_add_text(&line, "cordon: `");
    text_escape(&line, words.data, words.len > MAX_SHOWN ? MAX_SHOWN : words.len);
    buf_printf(&line, "%s` may not run: ", words.len > MAX_SHOWN ? "..." : "");
    text_escape(&line, why, strlen(why));
    record(execution, AUDIT_REFUSED, rule, reason);
    answer(execution, line.data);
}

static void allow(const struct execution *execution, const char *rule, const char *reason)
{
    if (!rule || record(execution, AUDIT_ALLOWED, rule, reason))
        answer(execution, "");
    else
        refuse(execution, AUDIT_FAILURE_RULE, AUDIT_FAILURE_REASON);
}

static void on_answer(void *owner, const struct ask_answer *decision)
{
    struct execution *execution = owner;
    struct commands *commands = execution->sup->commands;
    execution->wait = NULL;
    stop_waiting(execution);
    if (decision->approved) {
        allow(execution, execution->rule, decision->reason);
        struct execution **slot = &commands->approved[commands->next_approved++ % MAX_APPROVED];
        execution_free(*slot);
        *slot = execution;
    } else {
        refuse(execution, execution->rule, decision->reason);
        execution_free(execution);
    }
}

/* Where the arguments of the innermost script begin. */
static size_t first_argument(const struct command *command)
{
    size_t first = 1;
    for (size_t i = 0; i < command->alias_count; i++)
        first = command->aliases[i].first > first ? command->aliases[i].first : first;
    return first < command->argv->len ? first : command->argv->len;
}

static bool same_arguments(struct command a, struct command b)
{
    char **x = a.argv->items + first_argument(&a), **y = b.argv->items + first_argument(&b);
    for (; *x && *y && strcmp(*x, *y) == 0; x++)
        y++;
    return !*x && !*y && strcmp(a.workdir, b.workdir) == 0;
}

/* One command can take several execs: `#!/usr/bin/env node`, or a wrapper and the real program. */
static bool continues_approved(const struct execution *execution, const char *rule)
{
    for (size_t i = 0; i < MAX_APPROVED; i++) {
        const struct execution *earlier = execution->sup->commands->approved[i];
        if (earlier && earlier->actor.pid == execution->actor.pid &&
            earlier->started == execution->started && strcmp(earlier->rule, rule) == 0 &&
            same_arguments(command_of(earlier), command_of(execution)))
            return true;
    }
    return false;
}

static void ask(struct execution *execution, struct action_verdict verdict)
{
    free(execution->rule);
    execution->rule = xstrdup(verdict.rule);
    if (execution->wait)
        return;
    scoped_json json_t *subject =
        json_pack("{s:o, s:o, s:o}", "program", json_from_bytes(execution->program), "argv",
                  json_from_strv(&execution->argv), "workdir", json_from_bytes(execution->workdir));
    struct command command = command_of(execution);
    scoped_json json_t *aliases = json_array();
    for (size_t i = 0; i < command.alias_count; i++)
        json_array_append_new(aliases, json_pack("{s:o, s:I}", "name",
                                                 json_from_bytes(command.aliases[i].name), "first",
                                                 (json_int_t)command.aliases[i].first));
    struct ask question = { ASK_COMMAND,
                            subject,
                            verdict.rule,
                            &execution->actor,
                            .locked = verdict.locked,
                            .script = first_argument(&command) - 1,
                            .aliases = aliases };
    execution->wait = asks_raise(approvals_asks(execution->sup), &question, on_answer, execution);
}

/* For one that is in the list, at first and under each new revision. */
static void decide(struct execution *execution)
{
    struct command command = command_of(execution);
    struct action_verdict verdict = policy_decide_command(execution->sup->policy, &command);
    if (verdict.effect == ACTION_DENY) {
        refuse(execution, verdict.rule, "a rule denies this command");
    } else if (verdict.effect == ACTION_ALLOW) {
        allow(execution, verdict.rule, "a rule allows this command");
    } else if (continues_approved(execution, verdict.rule)) {
        allow(execution, verdict.rule, "the same process was approved for these arguments");
    } else {
        ask(execution, verdict);
        return;
    }
    stop_waiting(execution);
    execution_free(execution);
}

static bool read_execution(struct cursor *in, struct execution *ret, const char **ret_fault)
{
    const char *program, *workdir, *name;
    if (!cursor_u32(in, &ret->started) || !cursor_string(in, ret_fault) ||
        !cursor_string(in, &program) || !cursor_string(in, &workdir) ||
        !cursor_strv(in, &ret->argv))
        return false;
    ret->program = xstrdup(program);
    ret->workdir = xstrdup(workdir);
    for (uint32_t first; cursor_string(in, &name) && cursor_u32(in, &first);)
        buf_add(&ret->aliases, &(struct command_alias){ xstrdup(name), first },
                sizeof(struct command_alias));
    return ret->argv.len > 0 && cursor_empty(in);
}

bool commands_on_exec(struct supervisor *sup, uint32_t id, struct actor *actor, struct cursor body)
{
    const char *fault;
    size_t size = body.len;
    struct execution *execution = xnew(struct execution);
    *execution = (struct execution){ .sup = sup, .id = id, .actor = *actor };
    *actor = (struct actor){ 0 };
    bool sensible = sup->commands && read_execution(&body, execution, &fault);
    execution->size = sizeof *execution + size + execution->argv.len * sizeof(char *);
    strv_foreach (program, &execution->actor.programs)
        execution->size += strlen(program);
    if (sensible && !fault[0] && sup->commands->waiting_size <= MAX_WAITING) {
        sup->commands->waiting_size += execution->size;
        LIST_INSERT_HEAD(&sup->commands->waiting, execution, entry);
        decide(execution);
        return true;
    }
    if (sensible && fault[0])
        record(execution, AUDIT_REFUSED, FAULT_RULE, fault);
    else if (sensible)
        refuse(execution, FAULT_RULE, "too many commands wait for a person");
    execution_free(execution);
    return sensible;
}

void commands_on_gone(struct supervisor *sup, uint32_t id)
{
    struct execution *execution = sup->commands ? LIST_FIRST(&sup->commands->waiting) : NULL;
    while (execution && execution->id != id)
        execution = LIST_NEXT(execution, entry);
    if (execution)
        stop_waiting(execution);
    execution_free(execution);
}

/* A process cannot be given a filter from outside, so those that run would escape the rules. */
bool commands_prepare(const struct supervisor *sup, const struct policy *next, struct error *err)
{
    if (sup->commands || sup->last_process == 0 || !policy_has_command_rules(next))
        return true;
    error_set(err, "relaunch_required",
              "%s was started without command rules, so nothing watches what it runs", sup->name);
    return fail_hint(err, "add --relaunch");
}

bool commands_load(struct supervisor *sup, struct error *err)
{
    if (!sup->commands && !policy_has_command_rules(sup->policy))
        return true;
    if (!commands_prepare(sup, sup->policy, err))
        return false;
    sup->commands = sup->commands ?: xnew(struct commands);

    scoped_strv struct strv programs = { 0 };
    scoped_buf struct buf body = { 0 };
    policy_command_programs(sup->policy, &programs);
    strv_sort_unique(&programs);
    buf_put_strv(&body, &programs);
    inside_tell(sup, INIT_COMMANDS, buf_view(&body), -1);

    for (struct execution *at = LIST_FIRST(&sup->commands->waiting), *next; at; at = next) {
        next = LIST_NEXT(at, entry);
        decide(at);
    }
    return true;
}
