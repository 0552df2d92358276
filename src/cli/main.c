/* cordon: a thin client of the node. docs/commands.md is its manual. */
#include <fcntl.h>
#include <poll.h>
#include <string.h>
#include <sys/auxv.h>

#include "base/alloc.h"
#include "base/text.h"
#include "base/wire.h"
#include "cli/commands.h"
#include "cli/images.h"
#include "cli/report.h"

struct command {
    const char *name; /* one word, or a group's and its own */
    int (*run)(const struct args *args);
    const char *summary;
    struct syntax syntax;
};

#define LAUNCH_OPTIONS (TAKES_POLICY | TAKES_LAUNCH | TAKES_ENV | TAKES_TTY)
#define MANY SIZE_MAX

/* clang-format off */
static const struct command commands[] = {
    { "run", command_run, "Run a command in a new sandbox",
      { "[--] COMMAND...", LAUNCH_OPTIONS, 0, 0, NEEDS_COMMAND } },
    { "exec", command_exec, "Run another command in a running sandbox",
      { "NAME [--] COMMAND...", TAKES_ENV, 1, 1, NEEDS_COMMAND } },
    { "attach", command_attach, "Connect to a running sandbox; Ctrl-] then d detaches",
      { "NAME", 0, 1, 1 } },
    { "logs", command_logs, "Print a sandbox's kept output",
      { "NAME", TAKES_FOLLOW, 1, 1 } },
    { "ps", command_ps, "List sandboxes",
      { "", TAKES_ALL, 0, 0 } },
    { "inspect", command_inspect, "Show a sandbox's state, policy digest and ports",
      { "NAME", 0, 1, 1 } },
    { "wait", command_wait, "Wait for sandboxes to end, and exit with their status",
      { "NAME...", 0, 1, MANY } },
    { "stop", command_stop, "End sandboxes",
      { "NAME...", TAKES_GRACE, 1, MANY } },
    { "start", command_start, "Start a stopped sandbox again",
      { "NAME", TAKES_ATTACH | TAKES_TTY, 1, 1 } },
    { "rm", command_rm, "Remove sandboxes",
      { "NAME...", TAKES_FORCE, 0, MANY } },
    { "cp", command_cp, "Copy files into or out of a sandbox; one side is NAME:PATH",
      { "SOURCE DESTINATION", 0, 2, 2 } },
    { "diff", command_diff, "Show what a sandbox of the review profile has changed, as a patch",
      { "NAME [PATH]...", 0, 1, MANY } },
    { "apply", command_apply, "Put those changes on the host, unless it has changed them too",
      { "NAME [PATH]...", 0, 1, MANY } },
    { "setup reset", command_setup_reset, "Forget the success and attempts of a project's setup",
      { "[NAME]", 0, 0, 1 } },
    { "audit", command_audit, "Print a sandbox's decisions, as OCSF events in JSON Lines",
      { "NAME", TAKES_FOLLOW, 1, 1 } },
    { "receipts", command_receipts, "Show or verify the signed record of a sandbox's life",
      { "[NAME]", TAKES_PROOF, 0, 1 } },
    { "approvals", command_approvals, "List what waits for a person's decision",
      { "[NAME]", TAKES_INBOX, 0, 1 } },
    { "approve", command_approve, "Approve exactly what an approval shows",
      { "ID...", TAKES_SCOPE | TAKES_SAVE, 1, MANY } },
    { "reject", command_reject, "Reject an approval",
      { "ID...", TAKES_REASON, 1, MANY } },
    { "flag", command_flag, "Add a note to an approval, for the person who decides",
      { "ID...", TAKES_REASON, 1, MANY } },
    { "escalate", command_escalate, "Flag an approval as urgent, and notify again",
      { "ID...", TAKES_REASON, 1, MANY } },
    { "allow", command_allow, "Let a running sandbox reach a host",
      { "NAME HOST[:PORT]...", TAKES_SAVE, 2, MANY } },
    { "hold", command_hold, "Freeze sandboxes and revoke their providers",
      { "[NAME]...", TAKES_WORKSPACE | TAKES_REASON, 0, MANY } },
    { "release", command_release, "End a hold",
      { "[NAME]...", TAKES_WORKSPACE, 0, MANY } },
    { "policy check", command_policy_check, "Check a policy file; exit 1 on a finding",
      { "FILE", 0, 1, 1 } },
    { "policy compile", command_policy_compile, "Print the policy that `run` would enforce",
      { "[[--] COMMAND...]", LAUNCH_OPTIONS | TAKES_FORMAT, 0, 0, OPTIONAL_COMMAND } },
    { "policy explain", command_policy_explain, "Judge a request without sending it; exit 1 if refused",
      { "[NAME] [URL]", TAKES_POLICY | TAKES_QUESTION, 0, 2 } },
    { "policy show", command_policy_show, "Print a sandbox's effective policy",
      { "NAME", TAKES_LAYERS, 1, 1 } },
    { "policy set", command_policy_set, "Replace a sandbox's project layer, as a new revision",
      { "NAME FILE", TAKES_CHANGE, 2, 2 } },
    { "policy trust", command_policy_trust, "Let a project's cordon.yaml widen, as it now reads",
      { "[FILE]", TAKES_TRUST, 0, 1 } },
    { "policy learn", command_policy_learn, "Print what to add to cordon.yaml for what was refused",
      { "NAME...", 0, 1, MANY } },
    { "provider add", command_provider_add, "Keep a secret for sandboxes to use, or replace it",
      { "NAME", TAKES_SECRET, 1, MANY } }, /* it refuses the others without quoting them */
    { "provider list", command_provider_list, "List providers",
      { "" } },
    { "provider disable", command_provider_disable, "Stop providers' use, in running sandboxes too",
      { "NAME...", 0, 1, MANY } },
    { "provider enable", command_provider_enable, "Let providers be used again",
      { "NAME...", 0, 1, MANY } },
    { "provider rm", command_provider_rm, "Remove providers and erase their secrets",
      { "NAME...", 0, 1, MANY } },
    { "home list", command_home_list, "List the homes that agents keep, for each project",
      { "" } },
    { "home rm", command_home_rm, "Remove agents' homes, with their conversations",
      { "[PROJECT/]AGENT...", 0, 1, MANY } },
    { "login list", command_login_list, "List the subscriptions that `run --login` keeps",
      { "" } },
    { "login rm", command_login_rm, "Remove logins, from running sandboxes too",
      { "AGENT[/ACCOUNT]...", 0, 1, MANY } },
    { "image pull", command_image_pull, "Unpack an image, or look again where its tag leads",
      { "REF", 0, 1, 1 } },
    { "image list", command_image_list, "List unpacked images",
      { "" } },
    { "image rm", command_image_rm, "Remove unpacked images",
      { "DIGEST|REF...", 0, 1, MANY } },
    { "driver list", command_driver_list, "List the places where a sandbox can run",
      { "" } },
    { "driver admit", command_driver_admit, "Run the escape suite on a driver; exit 1 if it fails",
      { "NAME", 0, 1, 1 } },
    { "identity issue", command_identity_issue, "Give an outside client a short-lived identity",
      { "NAME", TAKES_SVID, 1, 1 } },
    { "identity bundle", command_identity_bundle, "Print what verifies this node's identities",
      { "", TAKES_BUNDLE } },
    { "token create", command_token_create, "Make an API credential that cannot approve",
      { "NAME", TAKES_ROLE, 1, 1 } },
    { "token list", command_token_list, "List API credentials",
      { "" } },
    { "token rm", command_token_rm, "Revoke API credentials",
      { "NAME...", 0, 1, MANY } },
    { "doctor", command_doctor, "Check that this machine can run sandboxes; exit 1 on a finding",
      { "", TAKES_ESCAPE } },
    { "node start", command_node_start, "Start the node; other commands do so as needed",
      { "" } },
    { "node stop", command_node_stop, "Stop the node; sandboxes go on",
      { "" } },
    { "node status", command_node_status, "Show whether the node runs, and where its files are",
      { "" } },
};
/* clang-format on */

static const struct command *const commands_end = commands + ARRAY_LEN(commands);

/* Else the next descriptor that we open would be taken for a standard stream. */
static bool fill_standard_descriptors(void)
{
    struct pollfd standard[] = { { STDIN_FILENO }, { STDOUT_FILENO }, { STDERR_FILENO } };
    if (poll(standard, ARRAY_LEN(standard), 0) < 0)
        return false;
    for (size_t i = 0; i < ARRAY_LEN(standard); i++)
        if ((standard[i].revents & POLLNVAL) && open("/dev/null", O_RDWR) < 0)
            return false;
    return true;
}

/* Left to itself jansson reads /dev/urandom, though the kernel has handed us random bytes. */
static void seed_json(void)
{
    const uint8_t *random = (const uint8_t *)getauxval(AT_RANDOM);
    json_object_seed((size_t)(random[0] << 16 | random[8] << 8 | random[15]) | 1);
}

/* What follows the group's word in the command's name, or NULL if it is not of that group. */
static const char *name_within(const struct command *command, const char *group)
{
    const char *rest = text_after(command->name, group);
    return rest && rest[0] == ' ' ? rest + 1 : NULL;
}

static bool is_group(const char *word)
{
    for (const struct command *command = commands; command < commands_end; command++)
        if (name_within(command, word))
            return true;
    return false;
}

/* Moves *words past the name. */
static const struct command *find_command(char ***words)
{
    const char *first = (*words)[0], *second = (*words)[1];
    for (const struct command *command = commands; command < commands_end; command++) {
        const char *own = name_within(command, first);
        if (own ? second && strcmp(own, second) == 0 : strcmp(command->name, first) == 0) {
            *words += own ? 2 : 1;
            return command;
        }
    }
    return NULL;
}

/* `group` is NULL for all of them. */
static int list_commands(const char *group)
{
    scoped_buf struct buf text = { 0 };
    buf_printf(&text,
               "Cordon runs a command in a sandbox that one policy describes.\n\n"
               "Usage: cordon %s%sCOMMAND [OPTION]...\n\n",
               group ?: "", group ? " " : "");
    for (const struct command *command = commands; command < commands_end; command++)
        if (!group || name_within(command, group))
            buf_printf(&text, "  %-18s%s\n", command->name, command->summary);
    buf_add_text(&text, "\n`cordon COMMAND --help` lists its options. "
                        "`cordon --version` prints the version.\n");
    report_text(buf_view(&text));
    return 0;
}

static int describe_command(const struct command *command)
{
    const char *operands = command->syntax.operands;
    scoped_buf struct buf text = { 0 };
    buf_printf(&text, "%s.\n\nUsage: cordon %s [OPTION]...%s%s\n\n", command->summary,
               command->name, operands[0] ? " " : "", operands);
    args_describe_options(&text, &command->syntax);
    report_text(buf_view(&text));
    return 0;
}

static bool asks_for_json(char **words)
{
    for (; *words && strcmp(*words, "--") != 0; words++)
        if (strcmp(*words, "--json") == 0)
            return true;
    return false;
}

static bool asks_for_help(const char *word)
{
    return word && (strcmp(word, "--help") == 0 || strcmp(word, "-h") == 0);
}

static void suggest_command(const char *group, const char *typed, struct error *err)
{
    struct guess guess = { typed };
    scoped_strv struct strv candidates = { 0 };
    for (const struct command *command = commands; command < commands_end; command++) {
        if (!group)
            strv_add_owned(&candidates, xstrndup(command->name, strcspn(command->name, " ")));
        else if (name_within(command, group))
            strv_add(&candidates, name_within(command, group));
    }
    strv_foreach (candidate, &candidates)
        guess_consider(&guess, candidate);
    scoped_free char *prefix = group ? xasprintf("cordon %s", group) : xstrdup("cordon");
    if (guess.best)
        error_set_hint(err, "did you mean `%s %s`?", prefix, guess.best);
    else
        error_set_hint(err, "`%s --help` lists the commands", prefix);
}

static int no_such_command(char **words)
{
    const char *group = words[0] && is_group(words[0]) ? words[0] : NULL;
    const char *typed = words[group ? 1 : 0];
    if (asks_for_help(typed))
        return list_commands(group);
    struct error err;
    if (typed && typed[0] != '-')
        error_set(&err, "usage", "unknown command '%s'", typed);
    else
        error_set(&err, "usage", "a command must come %s%s", group ? "after " : "first",
                  group ?: "");
    suggest_command(group, typed ?: "", &err);
    return report_error(&err, asks_for_json(words));
}

static int run_command(const struct command *command, char **words)
{
    struct error err;
    scoped(args_free) struct args args = { 0 };
    bool sound = args_parse(&command->syntax, words, &args, &err);
    if (args.help)
        return describe_command(command);
    if (sound)
        return command->run(&args);
    if (!err.hint[0])
        error_set_hint(&err, "see `cordon %s --help`", command->name);
    return report_error(&err, args.json);
}

static int print_version(bool json)
{
    const char *text =
        json ? "{\"version\":\"" CORDON_VERSION "\"}\n" : "cordon " CORDON_VERSION "\n";
    report_text((struct cursor){ text, strlen(text) });
    return 0;
}

int main(int argc, char **argv)
{
    if (argc < 1 || !fill_standard_descriptors())
        return EXIT_CORDON;
    seed_json();
    char **words = argv + 1;
    if (argc < 2)
        return no_such_command(words);

    const struct command *command = find_command(&words);
    if (command)
        return run_command(command, words);
    if (strcmp(words[0], "--version") == 0)
        return print_version(asks_for_json(words));
    return strcmp(words[0], "help") == 0 ? list_commands(NULL) : no_such_command(words);
}
