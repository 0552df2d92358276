#include "cli/args.h"

#include <ctype.h>
#include <string.h>
#include <sys/param.h>

#include "base/alloc.h"

enum option_kind {
    SWITCH,
    ONCE,
    REPEATED,
};

struct option {
    const char *name;
    char letter;
    unsigned set; /* 0 for every command */
    enum option_kind kind;
    size_t offset;
    const char *value, *help;
};

#define AT(member) offsetof(struct args, member)

static const struct option options[] = {
    { "name", 0, TAKES_LAUNCH, ONCE, AT(name), "NAME", "name the sandbox" },
    { "detach", 'd', TAKES_LAUNCH, SWITCH, AT(detach), NULL,
      "print the name and return once it has started" },
    { "attach", 'a', TAKES_ATTACH, SWITCH, AT(attach), NULL, "stay connected, as `run` does" },
    { "tty", 0, TAKES_TTY, SWITCH, AT(tty), NULL, "give a detached sandbox a terminal" },
    { "policy", 0, TAKES_POLICY, REPEATED, AT(policies), "FILE", "use this policy file" },
    { "profile", 0, TAKES_POLICY, ONCE, AT(profile), "PROFILE",
      "workspace-write, read-only or review" },
    { "agent", 0, TAKES_POLICY, ONCE, AT(agent), "AGENT", "set up for that agent, or for none" },
    { "image", 0, TAKES_POLICY, ONCE, AT(image), "REF",
      "use an OCI image in place of the host's system" },
    { "on", 0, TAKES_POLICY, ONCE, AT(driver), "DRIVER",
      "native, container, microvm, or your own" },
    { "allow", 0, TAKES_POLICY, REPEATED, AT(allow), "HOST[:PORT]",
      "allow a host (ports 80 and 443), or npm, pip, cargo, go or apt" },
    { "provider", 0, TAKES_POLICY, REPEATED, AT(providers), "NAME",
      "let it use a provider's secret without seeing it" },
    { "ssh-agent", 0, TAKES_POLICY, SWITCH, AT(ssh_agent), NULL,
      "let it sign with the keys in your SSH agent" },
    { "worktree", 0, TAKES_LAUNCH, SWITCH, AT(worktree), NULL,
      "work in a new Git worktree, on a new branch" },
    { "login", 0, TAKES_POLICY, SWITCH, AT(login), NULL,
      "use a subscription, whose token the workload can read" },
    { "account", 0, TAKES_POLICY, ONCE, AT(account), "NAME", "which login, if you keep several" },
    { "env", 0, TAKES_ENV, REPEATED, AT(env), "NAME[=VALUE]", "set a variable, or pass yours in" },
    { "publish", 0, TAKES_POLICY, REPEATED, AT(publish), "[HOSTPORT:]PORT",
      "offer a port on the host's loopback" },
    { "expose", 0, TAKES_POLICY, REPEATED, AT(expose), "PORT", "offer a port to other sandboxes" },
    { "timeout", 0, TAKES_POLICY, ONCE, AT(timeout), "TIME", "end it after 90s, 15m, 2h, ..." },
    { "cpu", 0, TAKES_POLICY, ONCE, AT(cpu), "CORES", "limit its CPU time to 2, 0.5, ... cores" },
    { "memory", 0, TAKES_POLICY, ONCE, AT(memory), "SIZE", "limit its memory to 512Mi, 4Gi, ..." },
    { "pids", 0, TAKES_POLICY, ONCE, AT(pids), "COUNT", "limit its processes and threads" },
    { "all", 'a', TAKES_ALL, SWITCH, AT(all), NULL, "include stopped sandboxes" },
    { "follow", 'f', TAKES_FOLLOW, SWITCH, AT(follow), NULL, "go on until the sandbox ends" },
    { "force", 'f', TAKES_FORCE, SWITCH, AT(force), NULL,
      "kill it first, and discard changes that were not applied" },
    { "stopped", 0, TAKES_FORCE, SWITCH, AT(stopped), NULL, "remove every stopped sandbox" },
    { "grace", 0, TAKES_GRACE, ONCE, AT(grace), "TIME", "time from SIGTERM to SIGKILL (10s)" },
    { "escape", 0, TAKES_ESCAPE, SWITCH, AT(escape), NULL, "try to get out of a sandbox instead" },
    { "format", 0, TAKES_FORMAT, ONCE, AT(format), "FORMAT", "openshell: a file for OpenShell" },
    { "layers", 0, TAKES_LAYERS, SWITCH, AT(layers), NULL, "list its paths, each with its layer" },
    { "method", 'X', TAKES_QUESTION, ONCE, AT(method), "METHOD", "GET, or POST with a body" },
    { "header", 'H', TAKES_QUESTION, REPEATED, AT(headers), "'NAME: VALUE'", "send this header" },
    { "body", 0, TAKES_QUESTION, ONCE, AT(body), "TEXT|@FILE",
      "send this body, as JSON by default" },
    { "message", 0, TAKES_QUESTION, ONCE, AT(message), "TEXT|@FILE", "send this on the WebSocket" },
    { "program", 0, TAKES_QUESTION, REPEATED, AT(programs), "PROGRAM",
      "the one that connects, then its ancestors" },
    { "address", 0, TAKES_QUESTION, ONCE, AT(address), "IP", "what the name would resolve to" },
    { "caller", 0, TAKES_QUESTION, ONCE, AT(caller), "ID|SANDBOX", "judge it as a call from this" },
    { "command", 0, TAKES_QUESTION, ONCE, AT(command_line), "LINE", "judge a command, not a URL" },
    { "tool", 0, TAKES_QUESTION, ONCE, AT(tool), "TOOL", "judge a tool call, not a URL" },
    { "relaunch", 0, TAKES_CHANGE, SWITCH, AT(relaunch), NULL, "start it again if that is needed" },
    { "dry-run", 0, TAKES_CHANGE, SWITCH, AT(dry_run), NULL, "only show what would change" },
    { "revoke", 0, TAKES_TRUST, SWITCH, AT(revoke), NULL, "stop trusting it" },
    { "all", 'a', TAKES_INBOX, SWITCH, AT(all), NULL, "include those that are decided" },
    { "follow", 'f', TAKES_INBOX, SWITCH, AT(follow), NULL, "go on as new ones come" },
    { "once", 0, TAKES_SCOPE, SWITCH, AT(once), NULL, "only for what is waiting now" },
    { "sandbox", 0, TAKES_SCOPE, SWITCH, AT(sandbox), NULL, "for as long as this sandbox exists" },
    { "save", 0, TAKES_SAVE, SWITCH, AT(save), NULL, "also add it to the project's cordon.yaml" },
    { "answer", 0, TAKES_SCOPE, ONCE, AT(answer), "TEXT", "the answer to a question" },
    { "reason", 0, TAKES_REASON, ONCE, AT(reason), "TEXT", "why, for the record" },
    { "workspace", 0, TAKES_WORKSPACE, SWITCH, AT(workspace), NULL, "every sandbox, and new ones" },
    { "verify", 0, TAKES_PROOF, SWITCH, AT(verify), NULL, "check them; exit 1 on a finding" },
    { "export", 0, TAKES_PROOF, ONCE, AT(export), "FILE", "write them and the audit log there" },
    { "from", 0, TAKES_PROOF, ONCE, AT(from), "FILE", "read an export, without the node" },
    { "key", 0, TAKES_PROOF, ONCE, AT(key), "KEY", "the node key that must have signed them" },
    { "role", 0, TAKES_ROLE, ONCE, AT(role), "ROLE", "reviewer or agent" },
    { "ttl", 0, TAKES_SVID | TAKES_ROLE, ONCE, AT(ttl), "TIME", "how long it is good for" },
    { "out", 0, TAKES_SVID, ONCE, AT(out), "DIR", "where to write its certificate and key" },
    { "jwt", 0, TAKES_SVID, SWITCH, AT(jwt), NULL, "print a token instead" },
    { "audience", 0, TAKES_SVID, REPEATED, AT(audiences), "ID|SANDBOX", "whom the token is for" },
    { "format", 0, TAKES_BUNDLE, ONCE, AT(format), "FORMAT", "spiffe, or pem" },
    { "type", 0, TAKES_SECRET, ONCE, AT(type), "TYPE",
      "anthropic, openai, github, gitlab, aws, gateway, or your own" },
    { "host", 0, TAKES_SECRET, REPEATED, AT(hosts), "HOST[:PORT]", "where the secret may go" },
    { "url", 0, TAKES_SECRET, ONCE, AT(url), "URL", "the same, and point the type's tools there" },
    { "from-env", 0, TAKES_SECRET, ONCE, AT(from_env), "VAR", "take the secret from a variable" },
    { "from-stdin", 0, TAKES_SECRET, SWITCH, AT(from_stdin), NULL, "or from standard input" },
    { "from-command", 0, TAKES_SECRET, ONCE, AT(from_command), "CMD", "or from a shell command" },
    { "as", 0, TAKES_SECRET, ONCE, AT(as), "VAR", "the variable that holds its placeholder" },
    { "json", 0, 0, SWITCH, AT(json), NULL, "print reports and errors as JSON" },
    { "help", 'h', 0, SWITCH, AT(help), NULL, "print this help" },
};

static bool applies(const struct option *option, const struct syntax *syntax)
{
    return option->set == 0 || (option->set & syntax->options);
}

enum {
    LONGEST_GUESS = 24,
};

/* Edits from one word to the other, where swapping two neighbours is one edit and case is free. */
static size_t edit_distance(const char *a, size_t a_len, const char *b, size_t b_len)
{
    size_t cost[LONGEST_GUESS + 1][LONGEST_GUESS + 1];
    for (size_t i = 0; i <= a_len; i++) {
        for (size_t j = 0; j <= b_len; j++) {
            if (i == 0 || j == 0) {
                cost[i][j] = i + j;
                continue;
            }
            size_t best = cost[i - 1][j - 1] + (tolower((uint8_t)a[i - 1]) != b[j - 1]);
            best = MIN(best, MIN(cost[i - 1][j], cost[i][j - 1]) + 1);
            if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1])
                best = MIN(best, cost[i - 2][j - 2] + 1);
            cost[i][j] = best;
        }
    }
    return cost[a_len][b_len];
}

void guess_consider(struct guess *guess, const char *candidate)
{
    size_t typed_len = strlen(guess->typed), len = strlen(candidate);
    if (typed_len > LONGEST_GUESS || len > LONGEST_GUESS)
        return;
    size_t distance = edit_distance(guess->typed, typed_len, candidate, len);
    bool close = distance <= (typed_len > 4 ? 2 : 1) ||
                 (typed_len >= 3 && strncmp(guess->typed, candidate, typed_len) == 0);
    if (close && (!guess->best || distance < guess->distance))
        *guess = (struct guess){ guess->typed, candidate, distance };
}

struct parser {
    const struct syntax *syntax;
    char **words; /* those not yet read */
    struct args *args;
};

static bool take_option(struct parser *parser, const struct option *option, const char *value,
                        struct error *err)
{
    void *member = (char *)parser->args + option->offset;
    if (option->kind == SWITCH) {
        *(bool *)member = true;
        return !value || fail(err, "usage", "--%s takes no value", option->name);
    }
    if (!value && *parser->words && strncmp(*parser->words, "--", 2) != 0)
        value = *parser->words++;
    if (!value || !value[0])
        return fail(err, "usage", "--%s needs a value: %s", option->name, option->value);
    if (option->kind == REPEATED) {
        strv_add(member, value);
        return true;
    }
    if (*(const char **)member)
        return fail(err, "usage", "--%s is given twice", option->name);
    *(const char **)member = value;
    return true;
}

static bool unknown_option(const struct parser *parser, const char *word, struct error *err)
{
    scoped_free char *typed = xstrndup(word, strcspn(word, "="));
    struct guess guess = { typed + strspn(typed, "-") };
    for (const struct option *option = options; option < options + ARRAY_LEN(options); option++)
        if (applies(option, parser->syntax))
            guess_consider(&guess, option->name);
    error_set(err, "usage", "unknown option %s", typed);
    if (guess.best)
        error_set_hint(err, "did you mean --%s?", guess.best);
    return false;
}

static bool take_long(struct parser *parser, const char *word, struct error *err)
{
    const char *name = word + 2, *end = strchrnul(name, '=');
    size_t len = (size_t)(end - name);
    for (const struct option *option = options; option < options + ARRAY_LEN(options); option++)
        if (applies(option, parser->syntax) && strncmp(option->name, name, len) == 0 &&
            option->name[len] == '\0')
            return take_option(parser, option, *end ? end + 1 : NULL, err);
    return unknown_option(parser, word, err);
}

/* No command has two letters that go together, so there are no clusters. */
static bool take_letter(struct parser *parser, const char *word, struct error *err)
{
    for (const struct option *option = options; option < options + ARRAY_LEN(options); option++)
        if (applies(option, parser->syntax) && option->letter == word[1] && word[2] == '\0')
            return take_option(parser, option, NULL, err);
    return unknown_option(parser, word, err);
}

static bool take_operand(struct parser *parser, const char *word, struct error *err)
{
    struct args *args = parser->args;
    if (args->operands.len < parser->syntax->max_operands) {
        strv_add(&args->operands, word);
        return true;
    }
    if (parser->syntax->command == NO_COMMAND)
        return fail(err, "usage", "unexpected argument '%s'", word);
    for (strv_add(&args->command, word); *parser->words; parser->words++)
        strv_add(&args->command, *parser->words);
    return true;
}

bool args_parse(const struct syntax *syntax, char **words, struct args *ret, struct error *err)
{
    struct parser parser = { syntax, words, ret };
    struct error later; /* we read on after a fault, since --json may follow it */
    bool sound = true, only_operands = false;
    while (*parser.words) {
        const char *word = *parser.words++;
        struct error *fault = sound ? err : &later;
        if (only_operands || word[0] != '-' || word[1] == '\0')
            sound &= take_operand(&parser, word, fault);
        else if (word[1] != '-')
            sound &= take_letter(&parser, word, fault);
        else if (word[2] != '\0')
            sound &= take_long(&parser, word, fault);
        else
            only_operands = true;
    }
    if (sound && ret->operands.len < syntax->min_operands)
        return fail(err, "usage", "too few arguments: expected %s", syntax->operands);
    if (sound && syntax->command == NEEDS_COMMAND && ret->command.len == 0)
        return fail(err, "usage", "no command to run: expected %s", syntax->operands);
    return sound;
}

void args_free(struct args *args)
{
    for (const struct option *option = options; option < options + ARRAY_LEN(options); option++)
        if (option->kind == REPEATED)
            strv_free((void *)((char *)args + option->offset));
    strv_free(&args->operands);
    strv_free(&args->command);
}

void args_describe_options(struct buf *out, const struct syntax *syntax)
{
    for (const struct option *option = options; option < options + ARRAY_LEN(options); option++) {
        if (!applies(option, syntax))
            continue;
        const char letter[] = { '-', option->letter, ',', '\0' };
        scoped_free char *form = xasprintf("--%s %s", option->name, option->value ?: "");
        buf_printf(out, "  %3s %-26s %s%s\n", option->letter ? letter : "", form, option->help,
                   option->kind == REPEATED ? " (repeatable)" : "");
    }
}
