/* `--allow npm` and its like. presets/NAME.yaml says what a registry may be asked, registry/
 * finds those that the user's tool is set to, and preset.c makes a rule of the two. */
#pragma once

#include "compiler/compilation.h"
#include "compiler/registry/toolconfig.h"

struct preset {
    struct compilation *c;
    const char *name, *text;
    const struct tree *with_public; /* from the file: more endpoints for that registry, or NULL */
    const char *public, *public_downloads; /* the tool's default and its files' URL, if known */
    json_t *endpoints;
    bool failed; /* with c->err set. What is done after that has no effect. */
};

/* Allows a registry, and gives its URL as the sandbox must spell it, without credentials. On
 * failure that is empty. `setting` is what the user knows it by. */
must_check char *preset_allow(struct preset *preset, const char *setting, const char *url);

/* Reads a file into `settings`, if it exists and no workload of this project can have written it.
 * `path` may start with `~/`. */
bool preset_read(struct preset *preset, const char *path, toolconfig_reader *read,
                 json_t *settings);

/* The settings in a file that anyone may have written, and that so may only restrict. */
must_check json_t *preset_peek(const char *path, toolconfig_reader *read);
