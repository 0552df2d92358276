/* The names that a word can be, for completions and for suggestions. */
#pragma once

#include "base/json.h"

enum __attribute__((packed)) names {
    NAMES_NONE,
    NAMES_FILES,  /* the shell knows them */
    NAMES_PLACES, /* files, and running sandboxes as NAME: */
    NAMES_SANDBOXES,
    NAMES_RUNNING,
    NAMES_STOPPED,
    NAMES_APPROVALS,
    NAMES_PROVIDERS,
    NAMES_TYPES,
    NAMES_AGENTS,
    NAMES_DRIVERS,
    NAMES_TOKENS,
    NAMES_PRESETS,
    NAMES_PROFILES,
    NAMES_ROLES,
    NAMES_METHODS,
    NAMES_POLICY_FORMATS,
    NAMES_BUNDLE_FORMATS,
    NAMES_SHELLS,
};

/* {NAME: a few escaped words about it}, without what cannot be found out. No name means anything to
 * a shell. */
must_check json_t *names_list(enum names names);

/* If the error says that there is nothing of some name, adds the one that was meant to its hint. */
void names_suggest(struct error *err);
