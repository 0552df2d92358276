/* The files that command rules name, so that a link to one, or a copy, is known for what it is. */
#pragma once

#include "init/locate.h"

/* The name under which the dynamic loaders are known. */
#define KNOWN_LOADER "ld.so"

struct known {
    struct strv words; /* the programs that rules name */
    struct strv dirs;  /* where a bare name is looked for */
    struct buf files;  /* see known.c */
    size_t learnt;
    bool searched;
};

/* Takes over `words`. */
void known_set_words(struct known *known, struct strv *words);

/* Adds the directories of a PATH. */
void known_add_path(struct known *known, const char *path);

/* Remembers a file by the name that it has now, if a rule has that name. `known` may be NULL. */
void known_learn(struct known *known, const struct call *call, const struct spot *file);

/* Appends each word and each interpreter's name that leads to this file, or to the same bytes. */
void known_identify(struct known *known, const struct call *call, const struct spot *file,
                    struct strv *names);

/* Whether a program of this name runs a file that its arguments name. */
bool known_is_interpreter(const char *name);

/* Whether it is many programs in one, and its first argument can say which. */
bool known_is_multicall(const char *name);
