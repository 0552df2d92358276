/* The words of one command, as read. */
#pragma once

#include "base/error.h"
#include "base/strv.h"

enum option_set {
    TAKES_POLICY = 1 << 0, /* what shapes a policy, for `run` and `policy compile` */
    TAKES_LAUNCH = 1 << 1,
    TAKES_ENV = 1 << 2,
    TAKES_TTY = 1 << 3,
    TAKES_ATTACH = 1 << 4,
    TAKES_ALL = 1 << 5,
    TAKES_FOLLOW = 1 << 6,
    TAKES_FORCE = 1 << 7,
    TAKES_GRACE = 1 << 8,
    TAKES_ESCAPE = 1 << 9,
    TAKES_FORMAT = 1 << 10,
    TAKES_QUESTION = 1 << 11,
    TAKES_SECRET = 1 << 12,
    TAKES_CHANGE = 1 << 13,
    TAKES_TRUST = 1 << 14,
    TAKES_INBOX = 1 << 15,
    TAKES_SCOPE = 1 << 16,
    TAKES_SAVE = 1 << 17,
    TAKES_REASON = 1 << 18,
    TAKES_WORKSPACE = 1 << 19,
    TAKES_PROOF = 1 << 20,
    TAKES_SVID = 1 << 21,
    TAKES_BUNDLE = 1 << 22,
    TAKES_ROLE = 1 << 23,
    TAKES_LAYERS = 1 << 24,
    TAKES_CONSOLE = 1 << 25,
};

struct args {
    bool help, json, detach, tty, attach, all, follow, force, stopped, escape;
    bool worktree, ssh_agent, login;
    const char *account, *driver;
    bool quiet; /* no option: one command runs another */
    const char *name, *profile, *agent, *timeout, *image, *cpu, *memory, *pids, *grace;
    struct strv policies, allow, providers, env, publish, expose;

    /* provider add */
    const char *type, *url, *as, *from_env, *from_command;
    bool from_stdin;
    struct strv hosts;

    struct strv operands;
    struct strv command; /* the workload's words, which are never read as options */

    /* policy compile, policy explain, policy show */
    bool layers;
    const char *format, *method, *body, *message, *address, *caller, *command_line, *tool;
    struct strv headers, programs;

    /* policy set, policy trust, hold */
    bool relaunch, dry_run, revoke, workspace;

    /* approve, reject, allow, token */
    bool once, sandbox, save;
    const char *answer, *reason, *role;

    /* receipts */
    bool verify;
    const char *export, *from, *key;

    /* identity, console */
    bool jwt;
    const char *ttl, *out, *port;
    struct strv audiences;
};

struct syntax {
    const char *operands; /* as the usage line shows them */
    unsigned options;     /* enum option_set */
    size_t min_operands, max_operands;
    enum {
        NO_COMMAND,
        OPTIONAL_COMMAND,
        NEEDS_COMMAND,
    } command; /* follows the last operand */
};

/* `words` ends with NULL. `help` and `json` are set even on failure. The error has a hint only if
 * there is a better one than reading the help. */
must_check bool args_parse(const struct syntax *syntax, char **words, struct args *ret,
                           struct error *err);
void args_free(struct args *args);
