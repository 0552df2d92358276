/* The one table of commands. Dispatch, help, completions and the manual are all made from it. */
#pragma once

#include "cli/args.h"
#include "cli/names.h"

#define CORDON_SUMMARY "Cordon runs a command in a sandbox that one policy describes."

struct command {
    const char *name; /* one word, or a group's and its own */
    int (*run)(const struct args *args);
    const char *summary;
    struct syntax syntax;
    enum names operands[2]; /* what completes the first, and the others */
    const char *about;      /* a paragraph on each line, or "$ " and an example */
};

/* It ends with an empty row. */
extern const struct command catalog[];

/* Moves *words past the name. */
const struct command *catalog_find(char ***words);

/* What follows the group's word in the command's name, or NULL if it is not of that group. */
const char *catalog_name_within(const struct command *command, const char *group);
bool catalog_is_group(const char *word);
