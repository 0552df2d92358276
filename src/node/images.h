/* What an image adds to a launch. */
#pragma once

#include "node/node.h"
#include "policy/policy.h"

/* The real path of the policy's image, or NULL for a policy without one. */
must_check bool images_find_root(const struct node *node, const struct policy *policy, char **ret,
                                 struct error *err);

/* Appends the image's Env, if there is one. --env overrides it, as do HOME, USER, LOGNAME, PWD and
 * what is set for certificates, providers and agents. */
void images_add_env(const struct node *node, const struct policy *policy, struct strv *env);

/* Appends the `env` of a request or a recipe. In an image, that is without the variables which it
 * lists as `inherited`: the caller's PATH and locale name things of the host's. */
must_check bool images_read_env(bool in_image, const json_t *holder, struct strv *env,
                                struct error *err);
