/* Sandboxes that a model makes. docs/sdk.md has the rules.
 *
 * A delegate is whoever may make them: the bearer of a session's token, which a person's `cordon
 * mcp` has opened with that person's options, or a sandbox that has the provider `cordon`. What it
 * makes are its wards. A delegate has no say in a launch request. The node writes that itself, and
 * takes from the delegate only what narrows. */
#pragma once

#include "compiler/compile.h"
#include "node/api.h"
#include "sandbox/spawn.h"

extern const struct api_route delegate_routes[];

/* Takes back what the last node knew, and cleans up after owners that have gone since. */
must_check bool delegate_recover(struct node *node, struct error *err);

/* Whether a token, by its hash, is a session's. */
must_check bool delegate_identify(const char *hash, struct principal *ret);

bool delegate_is(const struct principal *who);
bool delegate_owns(const struct principal *who, const char *sandbox);

/* What a role cannot tell, of a call by anyone. `action` is the path in its route's row. */
must_check bool delegate_admit(const struct call *call, const char *action, struct error *err);

/* For a launch by a delegate: its policy; and its identity and owner, which go into its record. */
must_check bool delegate_compile(const struct client *client, const json_t *request,
                                 struct compiled *ret, struct error *err);
must_check bool delegate_adopt(const struct client *client, const json_t *request,
                               const json_t *settings, json_t *record, struct error *err);

/* A process takes its caller's resource limits, and the node cannot read those of a caller inside a
 * sandbox. So the first keeps that sandbox's in its recipe, and the second gives them, if
 * it can. */
void delegate_keep_rlimits(const struct policy *policy, const struct spawn_settings *settings,
                           json_t *recipe);
must_check bool delegate_read_rlimits(const struct client *client, struct spawn_settings *ret);

/* Call when a sandbox has ended, or its policy or its hold may have changed. */
void delegate_stir(const json_t *record);

/* Whether its hold is only that of its parent. A person's own takes the place of that one. */
bool delegate_is_held_for_owner(const json_t *record);

/* Whether it is the ward of a sandbox. Such a one calls no other sandbox: what a service refuses
 * its owner by name, it might allow to a stranger. */
bool delegate_is_child(const json_t *record);
