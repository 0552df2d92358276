#include "cli/options.h"

#define AT(member) offsetof(struct args, member)

static const struct option all[] = {
    { "name", 0, TAKES_LAUNCH, ONCE, AT(name), "NAME", "name the sandbox" },
    { "detach", 'd', TAKES_LAUNCH, SWITCH, AT(detach), NULL,
      "print the name and return once it has started" },
    { "attach", 'a', TAKES_ATTACH, SWITCH, AT(attach), NULL, "stay connected, as `run` does" },
    { "tty", 0, TAKES_TTY, SWITCH, AT(tty), NULL, "give a detached sandbox a terminal" },
    { "policy", 0, TAKES_POLICY, REPEATED, AT(policies), "FILE", "use this policy file",
      NAMES_FILES },
    { "profile", 0, TAKES_POLICY, ONCE, AT(profile), "PROFILE",
      "workspace-write, read-only or review", NAMES_PROFILES },
    { "agent", 0, TAKES_POLICY, ONCE, AT(agent), "AGENT", "set up for that agent, or for none",
      NAMES_AGENTS },
    { "image", 0, TAKES_POLICY, ONCE, AT(image), "REF",
      "use an OCI image in place of the host's system" },
    { "on", 0, TAKES_POLICY, ONCE, AT(driver), "DRIVER", "native, container, microvm, or your own",
      NAMES_DRIVERS },
    { "allow", 0, TAKES_POLICY, REPEATED, AT(allow), "HOST[:PORT]",
      "allow a host (ports 80 and 443), or npm, pip, cargo, go or apt", NAMES_PRESETS },
    { "provider", 0, TAKES_POLICY, REPEATED, AT(providers), "NAME",
      "let it use a provider's secret without seeing it", NAMES_PROVIDERS },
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
    { "format", 0, TAKES_FORMAT, ONCE, AT(format), "FORMAT", "openshell: a file for OpenShell",
      NAMES_POLICY_FORMATS },
    { "layers", 0, TAKES_LAYERS, SWITCH, AT(layers), NULL, "list its paths, each with its layer" },
    { "method", 'X', TAKES_QUESTION, ONCE, AT(method), "METHOD", "GET, or POST with a body",
      NAMES_METHODS },
    { "header", 'H', TAKES_QUESTION, REPEATED, AT(headers), "'NAME: VALUE'", "send this header" },
    { "body", 0, TAKES_QUESTION, ONCE, AT(body), "TEXT|@FILE",
      "send this body, as JSON by default" },
    { "message", 0, TAKES_QUESTION, ONCE, AT(message), "TEXT|@FILE", "send this on the WebSocket" },
    { "program", 0, TAKES_QUESTION, REPEATED, AT(programs), "PROGRAM",
      "the one that connects, then its ancestors", NAMES_FILES },
    { "address", 0, TAKES_QUESTION, ONCE, AT(address), "IP", "what the name would resolve to" },
    { "caller", 0, TAKES_QUESTION, ONCE, AT(caller), "ID|SANDBOX", "judge it as a call from this",
      NAMES_SANDBOXES },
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
    { "export", 0, TAKES_PROOF, ONCE, AT(export), "FILE", "write them and the audit log there",
      NAMES_FILES },
    { "from", 0, TAKES_PROOF, ONCE, AT(from), "FILE", "read an export, without the node",
      NAMES_FILES },
    { "key", 0, TAKES_PROOF, ONCE, AT(key), "KEY", "the node key that must have signed them" },
    { "role", 0, TAKES_ROLE, ONCE, AT(role), "ROLE", "agent, reviewer, approver or operator",
      NAMES_ROLES },
    { "ttl", 0, TAKES_SVID | TAKES_ROLE | TAKES_CONSOLE, ONCE, AT(ttl), "TIME",
      "how long it is good for" },
    { "port", 0, TAKES_CONSOLE, ONCE, AT(port), "PORT", "on loopback; any free one by default" },
    { "out", 0, TAKES_SVID, ONCE, AT(out), "DIR", "where to write its certificate and key",
      NAMES_FILES },
    { "jwt", 0, TAKES_SVID, SWITCH, AT(jwt), NULL, "print a token instead" },
    { "audience", 0, TAKES_SVID, REPEATED, AT(audiences), "ID|SANDBOX", "whom the token is for",
      NAMES_SANDBOXES },
    { "format", 0, TAKES_BUNDLE, ONCE, AT(format), "FORMAT", "spiffe, or pem",
      NAMES_BUNDLE_FORMATS },
    { "type", 0, TAKES_SECRET, ONCE, AT(type), "TYPE",
      "anthropic, openai, github, gitlab, aws, gateway, or your own", NAMES_TYPES },
    { "host", 0, TAKES_SECRET, REPEATED, AT(hosts), "HOST[:PORT]", "where the secret may go" },
    { "url", 0, TAKES_SECRET, ONCE, AT(url), "URL", "the same, and point the type's tools there" },
    { "from-env", 0, TAKES_SECRET, ONCE, AT(from_env), "VAR", "take the secret from a variable" },
    { "from-stdin", 0, TAKES_SECRET, SWITCH, AT(from_stdin), NULL, "or from standard input" },
    { "from-command", 0, TAKES_SECRET, ONCE, AT(from_command), "CMD", "or from a shell command" },
    { "as", 0, TAKES_SECRET, ONCE, AT(as), "VAR", "the variable that holds its placeholder" },
    { "json", 0, 0, SWITCH, AT(json), NULL, "print reports and errors as JSON" },
    { "help", 'h', 0, SWITCH, AT(help), NULL, "print this help" },
};

const struct option *options_next(unsigned sets, const struct option *after)
{
    for (const struct option *option = after ? after + 1 : all; option < all + ARRAY_LEN(all);
         option++)
        if (option->set == 0 || (option->set & sets))
            return option;
    return NULL;
}

/* No command has two letters that go together, so there are no clusters. */
const struct option *options_find(unsigned sets, const char *word)
{
    if (word[0] != '-' || word[1] == '\0')
        return NULL;
    struct cursor name = { word + 2, strcspn(word + 2, "=") };
    options_foreach (option, sets)
        if (word[1] == '-' ? cursor_is(name, option->name) : word[1] == option->letter && !word[2])
            return option;
    return NULL;
}
