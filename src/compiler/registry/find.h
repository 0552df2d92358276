/* Where each package manager keeps its choice of registry, and how the one inside is told of it.
 * No tool is run to find out: that would be slow, and the project may have a say in what runs.
 *
 * A tool's variables outrank the user's files, and those the system's. With no setting, the
 * installed tool's default counts. The tool inside gets variables, or a file in its home. A
 * registry on localhost becomes host.cordon.internal. */
#pragma once

#include "compiler/preset.h"

void registries_find(struct preset *preset);

/* One file each */
void registry_find_apt(struct preset *preset);
void registry_find_cargo(struct preset *preset);
void registry_find_go(struct preset *preset);
void registry_find_npm(struct preset *preset);
void registry_find_pip(struct preset *preset);

/* Tools that use pip's indexes, but have settings of their own. */
void registry_find_pdm(struct preset *preset);
void registry_find_uv(struct preset *preset);

/* npm_kin.c: adds to npm's `settings` the registries that only pnpm, Yarn or Bun was given, in
 * place of none or of `usual`. That is NULL if it is not known, or if the user has chosen it. */
void registry_add_npm_kin(struct preset *preset, json_t *settings, const char *usual);

/* What those share */

void registry_lack(struct preset *preset, const char *hint); /* fails the preset */
void registry_allow(struct preset *preset, const char *setting, const char *url);

/* The same for a URL, and gives its spelling inside. A directory is no registry, and stays as it
 * is. Either is safe between double quotes. */
must_check char *registry_allow_index(struct preset *preset, const char *setting, const char *url);

/* Tools also obey files in the directories above a project, which the sandbox does not see. Whoever
 * works up there can write those, so they open no host; but neither may another registry stand in
 * for theirs. This fails the preset if `differs` for a file called `name`, other than in the home.
 */
void registry_check_above(struct preset *preset, const char *name, toolconfig_reader *read,
                          bool (*differs)(const json_t *theirs, const json_t *ours),
                          const json_t *ours);

/* Sets it inside, unless `value` is NULL or empty. */
void registry_set_variable(struct preset *preset, const char *name, const char *value);

const char *registry_config_home(const struct preset *preset);
void registry_read_in(struct preset *preset, const char *dir, const char *name,
                      toolconfig_reader *read, json_t *settings);
void registry_read_matching(struct preset *preset, const char *pattern, toolconfig_reader *read,
                            json_t *settings);

/* How much of a URL comes before the first segment with a query or something to fill in. */
size_t registry_fixed_len(const char *url, const char *host);

/* Whether it has only letters, digits and what is in `more`. */
bool registry_is_plain_name(const char *name, const char *more);
