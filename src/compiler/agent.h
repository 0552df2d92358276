/* An agent is a data file, in CONFIG/agents or built in: a layer of policy, and under `agent:` what
 * else the program needs in order to run. docs/agents.md gives the keys. In the effective policy:
 *
 *     "agent": {"name", "home", "files": {PATH: TEXT}, "mounts": {PATH: HOST PATH},
 *               "seed": {PATH: TEXT}, "drop": {PATH: KEY}, "arguments": [WORD]}
 *
 * `home` is relative to the state directory, the paths of `seed` and `drop` are relative to the
 * home, and all others are absolute. What would be empty is left out. On a driver that shares no
 * files there is no `home`, and one of Cordon's own programs is mounted by its bare name. */
#pragma once

#include "compiler/compilation.h"
#include "compiler/url.h"

#define AGENT_NONE "none" /* as --agent: recognize none */

struct agent {
    char *name, *file;
    struct tree *root;
    const struct tree *section; /* `agent:`, checked; NULL if the file is only a layer */
    bool is_command;            /* the command is the agent itself, not a shell or a wrapper */
    bool signed_in;             /* it has a login, so no key is taken or asked for */
    json_t *document;           /* with a section: the effective policy's `agent` */
    json_t *words;              /* what each ${WORD} in the section's texts stands for */
    json_t *models;             /* see agent_model.c */
    json_t *providers;          /* the node's and the lent ones, if there are such */
};

/* agent.c. Sets c->agent if the request names an agent or runs one, and gives the file's text. */
must_check bool agent_choose(struct compilation *c, struct buf *ret_text);
void agent_free(struct agent *agent);

/* Once the files are settled and the providers attached: all that the section says. */
must_check bool agent_apply(struct compilation *c);

/* The same for a running sandbox, in which the agent's files stay as they are. */
must_check bool agent_apply_again(struct compilation *c, const struct policy *current);

/* `path` is absolute or starts with `~/`. The first adds to a file that is placed already. */
void agent_place(struct compilation *c, const char *path, const char *text);
void agent_mount(struct compilation *c, const char *path, const char *real);

/* The `env` and `files` of a map in the section. */
void agent_furnish(struct compilation *c, const struct tree *map);

must_check json_t *agent_name_home(const struct compilation *c); /* without its HOME_VARIANT */

/* agent_model.c, in the order of their use. The first comes before the providers are attached, and
 * the last sets c->out->obstacle. */
must_check bool agent_models(struct compilation *c);
void agent_point_at_models(struct compilation *c);
void agent_furnish_models(struct compilation *c);
void agent_check_models(struct compilation *c);

/* Gives a new placeholder, which it takes over, the ending that the agent knows. */
must_check char *agent_shape_placeholder(const struct compilation *c, const json_t *secret,
                                         char *placeholder);

/* Whether the command only asks for the agent's version or the like. */
bool agent_is_only_asked(const struct compilation *c);

/* From a request's `agent_env`: a variable unless it is blank, and one as a key or as a URL. */
const char *agent_caller_variable(const json_t *request, const char *variable);
must_check json_t *agent_read_key(const json_t *request, const char *variable, struct error *err);
must_check bool agent_read_url(const char *variable, const char *text, struct url *ret,
                               struct error *err);

/* agent_file.c */
must_check bool agent_check_section(const struct tree *section, struct error *err);

/* agent_carry.c: the user's own instructions and settings. */
void agent_carry(struct compilation *c);
