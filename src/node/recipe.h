/* What it takes to start a sandbox again or to revise it, besides its record and its policy:
 *
 *     env, gitconfig, home_files, policy_files, providers, inputs    as in struct compiled
 *     identity   the record's, by which other sandboxes admit it
 *     keep       whether its home outlasts it
 *     terminal   whether it was last given one
 *     previous   {digest, revision, recipe}: what to go back to if the supervisor refuses this one
 *
 * The receipts' signature covers it. */
#pragma once

#include "compiler/compile.h"

/* That of the next revision. A grant changes nothing but the inputs. */
must_check json_t *recipe_revise(const json_t *recipe, const json_t *record,
                                 const struct compiled *next, bool is_grant);

/* Appends the variables that `recipe` has and `other` has not. */
void recipe_diff_env(const json_t *recipe, const json_t *other, struct strv *ret);

/* The layers' names, as JSON for policy_name_layers, as a field of a message. */
void recipe_put_layers(struct buf *out, const json_t *recipe);
