#include "cli/catalog.h"

#include "base/text.h"
#include "cli/commands.h"
#include "cli/images.h"

#define LAUNCH_OPTIONS (TAKES_POLICY | TAKES_LAUNCH | TAKES_ENV | TAKES_TTY)
#define MANY SIZE_MAX

/* clang-format off */
const struct command catalog[] = {
    { "init", command_init, "Start this project's policy, in cordon.yaml",
      { "" }, { NAMES_NONE },
      "Writes a short, commented cordon.yaml at the project's root, and never replaces one. As "
      "written it only narrows, so it needs no trust. After an edit that widens, run `cordon "
      "policy trust`.\n" },
    { "run", command_run, "Run a command in a new sandbox",
      { "[--] COMMAND...", LAUNCH_OPTIONS, 0, 0, NEEDS_COMMAND }, { NAMES_NONE },
      "The command runs in the current directory, with your pipes, terminal, signals and exit "
      "status. It can write the project and read the system and your toolchains. It has no "
      "network unless a policy or an option allows it.\n"
      "$ cordon run -- claude\n"
      "$ cordon run --allow npm -- npm install\n"
      "$ cordon run -d --name web --publish 8000 -- python3 -m http.server\n" },
    { "exec", command_exec, "Run another command in a running sandbox",
      { "NAME [--] COMMAND...", TAKES_ENV, 1, 1, NEEDS_COMMAND }, { NAMES_RUNNING },
      "It shares the sandbox's files, network and policy.\n"
      "$ cordon exec web -- bash\n" },
    { "attach", command_attach, "Connect to a running sandbox; Ctrl-] then d detaches",
      { "NAME", 0, 1, 1 }, { NAMES_RUNNING } },
    { "logs", command_logs, "Print a sandbox's kept output",
      { "NAME", TAKES_FOLLOW, 1, 1 }, { NAMES_SANDBOXES },
      "A pipe or a file gets the exact bytes. A terminal gets text and colours, with every other "
      "control sequence escaped.\n" },
    { "ps", command_ps, "List sandboxes",
      { "", TAKES_ALL, 0, 0 }, { NAMES_NONE },
      "On a narrow terminal some columns are left out. A pipe gets all of them, whole.\n" },
    { "inspect", command_inspect, "Show a sandbox's state, policy digest and ports",
      { "NAME", 0, 1, 1 }, { NAMES_SANDBOXES } },
    { "wait", command_wait, "Wait for sandboxes to end, and exit with their status",
      { "NAME...", 0, 1, MANY }, { NAMES_SANDBOXES, NAMES_SANDBOXES } },
    { "stop", command_stop, "End sandboxes",
      { "NAME...", TAKES_GRACE, 1, MANY }, { NAMES_RUNNING, NAMES_RUNNING } },
    { "start", command_start, "Start a stopped sandbox again",
      { "NAME", TAKES_ATTACH | TAKES_TTY, 1, 1 }, { NAMES_STOPPED } },
    { "rm", command_rm, "Remove sandboxes",
      { "NAME...", TAKES_FORCE, 0, MANY }, { NAMES_SANDBOXES, NAMES_SANDBOXES },
      "A sandbox keeps its record and its audit log until it is removed.\n"
      "$ cordon rm --stopped\n" },
    { "cp", command_cp, "Copy files into or out of a sandbox; one side is NAME:PATH",
      { "SOURCE DESTINATION", 0, 2, 2 }, { NAMES_PLACES, NAMES_PLACES },
      "It copies as cp -R does, under the sandbox's policy. A relative path in the sandbox starts"
      " at its working directory.\n"
      "$ cordon cp notes.txt job:/tmp\n"
      "$ cordon cp job:/tmp/report ./out\n" },
    { "diff", command_diff, "Show what a sandbox of the review profile has changed, as a patch",
      { "NAME [PATH]...", 0, 1, MANY }, { NAMES_SANDBOXES, NAMES_FILES },
      "$ cordon run --profile review --name try -- codex\n"
      "$ cordon diff try\n" },
    { "apply", command_apply, "Put those changes on the host, unless it has changed them too",
      { "NAME [PATH]...", 0, 1, MANY }, { NAMES_SANDBOXES, NAMES_FILES } },
    { "setup reset", command_setup_reset, "Forget the success and attempts of a project's setup",
      { "[NAME]", 0, 0, 1 }, { NAMES_SANDBOXES } },
    { "audit", command_audit, "Print a sandbox's decisions, as OCSF events in JSON Lines",
      { "NAME", TAKES_FOLLOW, 1, 1 }, { NAMES_SANDBOXES } },
    { "receipts", command_receipts, "Show or verify the signed record of a sandbox's life",
      { "[NAME]", TAKES_PROOF, 0, 1 }, { NAMES_SANDBOXES },
      "$ cordon receipts job --verify\n" },
    { "approvals", command_approvals, "List what waits for a person's decision",
      { "[NAME]", TAKES_INBOX, 0, 1 }, { NAMES_SANDBOXES } },
    { "approve", command_approve, "Approve exactly what an approval shows",
      { "ID...", TAKES_SCOPE | TAKES_SAVE, 1, MANY }, { NAMES_APPROVALS, NAMES_APPROVALS },
      "The process that asked then goes on. `cordon approvals` lists the ids.\n" },
    { "reject", command_reject, "Reject an approval",
      { "ID...", TAKES_REASON, 1, MANY }, { NAMES_APPROVALS, NAMES_APPROVALS } },
    { "flag", command_flag, "Add a note to an approval, for the person who decides",
      { "ID...", TAKES_REASON, 1, MANY }, { NAMES_APPROVALS, NAMES_APPROVALS } },
    { "escalate", command_escalate, "Flag an approval as urgent, and notify again",
      { "ID...", TAKES_REASON, 1, MANY }, { NAMES_APPROVALS, NAMES_APPROVALS } },
    { "allow", command_allow, "Let a running sandbox reach a host",
      { "NAME HOST[:PORT]...", TAKES_SAVE, 2, MANY }, { NAMES_RUNNING },
      "This makes a new revision of its policy. Without a port it means 80 and 443.\n"
      "$ cordon allow job api.example.com\n" },
    { "hold", command_hold, "Freeze sandboxes and revoke their providers",
      { "[NAME]...", TAKES_WORKSPACE | TAKES_REASON, 0, MANY }, { NAMES_RUNNING, NAMES_RUNNING } },
    { "release", command_release, "End a hold",
      { "[NAME]...", TAKES_WORKSPACE, 0, MANY }, { NAMES_SANDBOXES, NAMES_SANDBOXES } },
    { "policy check", command_policy_check, "Check a policy file; exit 1 on a finding",
      { "FILE", 0, 1, 1 }, { NAMES_FILES } },
    { "policy compile", command_policy_compile, "Print the policy that `run` would enforce",
      { "[[--] COMMAND...]", LAUNCH_OPTIONS | TAKES_FORMAT, 0, 0, OPTIONAL_COMMAND }, { NAMES_NONE },
      "It takes the options of `cordon run`, and starts nothing. With --json it prints exactly "
      "the bytes that the digest is of.\n" },
    { "policy explain", command_policy_explain, "Judge a request without sending it; exit 1 if refused",
      { "[NAME] [URL]", TAKES_POLICY | TAKES_QUESTION, 0, 2 }, { NAMES_SANDBOXES },
      "It judges under the policy of the sandbox NAME, or else the one that `cordon run` would "
      "make.\n"
      "$ cordon policy explain -X POST https://api.example.com/v1/items\n"
      "$ cordon policy explain --command 'git push'\n" },
    { "policy schema", command_policy_schema, "Print the JSON Schema of a policy file, for editors",
      { "" }, { NAMES_NONE },
      "The schema knows the keys and their types. `cordon policy check` has the last word.\n"
      "$ cordon policy schema > cordon.schema.json\n" },
    { "policy show", command_policy_show, "Print a sandbox's effective policy",
      { "NAME", TAKES_LAYERS, 1, 1 }, { NAMES_SANDBOXES } },
    { "policy set", command_policy_set, "Replace a sandbox's project layer, as a new revision",
      { "NAME FILE", TAKES_CHANGE, 2, 2 }, { NAMES_SANDBOXES, NAMES_FILES } },
    { "policy trust", command_policy_trust, "Let a project's cordon.yaml widen, as it now reads",
      { "[FILE]", TAKES_TRUST, 0, 1 }, { NAMES_FILES },
      "A cordon.yaml came with its repository, so it only narrows until you trust it. Any edit "
      "suspends that.\n" },
    { "policy learn", command_policy_learn, "Print what to add to cordon.yaml for what was refused",
      { "NAME...", 0, 1, MANY }, { NAMES_SANDBOXES, NAMES_SANDBOXES } },
    { "provider add", command_provider_add, "Keep a secret for sandboxes to use, or replace it",
      { "NAME", TAKES_SECRET, 1, MANY }, { NAMES_NONE },
      "The workload gets a placeholder, which Cordon swaps for the secret on the way to the "
      "provider's hosts.\n"
      "$ cordon provider add github --type github --from-env GITHUB_TOKEN\n" }, /* it refuses the others without quoting them */
    { "provider list", command_provider_list, "List providers",
      { "" } },
    { "provider disable", command_provider_disable, "Stop providers' use, in running sandboxes too",
      { "NAME...", 0, 1, MANY }, { NAMES_PROVIDERS, NAMES_PROVIDERS } },
    { "provider enable", command_provider_enable, "Let providers be used again",
      { "NAME...", 0, 1, MANY }, { NAMES_PROVIDERS, NAMES_PROVIDERS } },
    { "provider rm", command_provider_rm, "Remove providers and erase their secrets",
      { "NAME...", 0, 1, MANY }, { NAMES_PROVIDERS, NAMES_PROVIDERS } },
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
      { "NAME", 0, 1, 1 }, { NAMES_DRIVERS },
      "Only an admitted driver can launch. The result holds for the driver's program as it is "
      "now, and the suite can take minutes.\n"
      "$ cordon driver admit container\n" },
    { "identity issue", command_identity_issue, "Give an outside client a short-lived identity",
      { "NAME", TAKES_SVID, 1, 1 } },
    { "identity bundle", command_identity_bundle, "Print what verifies this node's identities",
      { "", TAKES_BUNDLE } },
    { "token create", command_token_create, "Make an API credential with a role",
      { "NAME", TAKES_ROLE, 1, 1 } },
    { "token list", command_token_list, "List API credentials",
      { "" } },
    { "token rm", command_token_rm, "Revoke API credentials",
      { "NAME...", 0, 1, MANY }, { NAMES_TOKENS, NAMES_TOKENS } },
    { "doctor", command_doctor, "Check that this machine can run sandboxes; exit 1 on a finding",
      { "", TAKES_ESCAPE } },
    { "mcp", command_mcp, "Serve MCP on stdio, so that a model can use sandboxes within this policy",
      { "", TAKES_POLICY | TAKES_ENV } },
    { "console", command_console, "Print a one-time address of the web console",
      { "", TAKES_CONSOLE } },
    { "completion", command_completion, "Print the completions for bash, zsh or fish",
      { "SHELL", 0, 1, 1 }, { NAMES_SHELLS },
      "An installation has them in place already. Otherwise, in your shell's start-up file:\n"
      "$ source <(cordon completion bash)\n"
      "$ source <(cordon completion zsh)\n"
      "$ cordon completion fish | source\n" },
    { "node start", command_node_start, "Start the node; other commands do so as needed",
      { "" } },
    { "node stop", command_node_stop, "Stop the node; sandboxes go on",
      { "" } },
    { "node status", command_node_status, "Show whether the node runs, and where its files are",
      { "" } },
    { 0 },
};
/* clang-format on */

const char *catalog_name_within(const struct command *command, const char *group)
{
    const char *rest = text_after(command->name, group);
    return rest && rest[0] == ' ' ? rest + 1 : NULL;
}

bool catalog_is_group(const char *word)
{
    for (const struct command *command = catalog; command->name; command++)
        if (catalog_name_within(command, word))
            return true;
    return false;
}

const struct command *catalog_find(char ***words)
{
    const char *first = (*words)[0], *second = (*words)[1];
    for (const struct command *command = catalog; command->name; command++) {
        const char *own = catalog_name_within(command, first);
        if (own ? second && strcmp(own, second) == 0 : strcmp(command->name, first) == 0) {
            *words += own ? 2 : 1;
            return command;
        }
    }
    return NULL;
}
