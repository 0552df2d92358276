/* The data files that are built into the node: providers/, presets/ and agents/. */
#pragma once

struct builtin {
    const char *name, *text;
};

/* Each ends with an empty row. */
extern const struct builtin builtin_providers[], builtin_presets[], builtin_agents[];

/* NULL if there is none. Letter case does not count. */
const struct builtin *builtin_find(const struct builtin *table, const char *name);
