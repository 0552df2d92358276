/* The patterns of command rules, and the programs that they are matched against.
 * docs/rules.md describes the syntax. */
#pragma once

#include "base/error.h"
#include "base/strv.h"

enum {
    COMMAND_MAX_PATTERN = 4095, /* bytes */
    COMMAND_MAX_WORDS = 63,
};

/* Something else that a command is: the script that an interpreter was given, the link that was
 * followed, or the program that it is a copy of. */
struct command_alias {
    char *name;   /* a path, a file's name, or a pattern's first word */
    size_t first; /* where in argv its arguments begin */
};

/* Everything is borrowed. Only `program` and `argv` are needed. */
struct command {
    const char *program;     /* the real path of the file that runs, or else a name */
    const struct strv *argv; /* from argv[0] on, which is the caller's to choose */
    const char *workdir;
    const struct command_alias *aliases;
    size_t alias_count;
};

struct command_pattern;

/* The error is policy_invalid, without a position. */
must_check struct command_pattern *command_pattern_parse(const char *text, struct error *err);
void command_pattern_free(struct command_pattern *pattern);

/* One spelling for all patterns that have the same words. It parses to the same pattern. */
const char *command_pattern_text(const struct command_pattern *pattern);

/* The first word. */
const char *command_pattern_program(const struct command_pattern *pattern);

enum command_match {
    COMMAND_EXACTLY, /* for an allow: the file that runs, and word for word */
    COMMAND_LOOSELY, /* for a deny or an ask: also by any alias, and wherever the options stand */
};

bool command_pattern_matches(const struct command_pattern *pattern, const struct command *command,
                             enum command_match how);

/* False only if no pattern with this first word matches. */
bool command_may_be(const struct command *command, const char *program);

/* Splits a line as a pattern is split, with no wildcards: for `policy explain`. Appends. */
must_check bool command_split(const char *text, struct strv *words, struct error *err);
