/* Getting each sandbox's secrets to its supervisor, and to nowhere else.
 *
 * `held` is what a sandbox's recipe keeps of its providers (see struct compiled), and is NULL if it
 * has none. Its record has "providers": {NAME: {state, updated}}, as last sent. The provider
 * revision counts the changes to that, so a node that died between storing a change and sending it
 * leaves the next one a difference to find. */
#pragma once

#include "node/box.h"

/* For a sandbox that is about to start: refuses providers that cannot serve it, and brings the
 * record up to date. */
must_check bool delivery_prepare(const struct node *node, const json_t *held, json_t *record,
                                 struct error *err);

/* Brings the record up to date, in memory. Gives whether that changed it. */
bool delivery_revise(const struct node *node, const json_t *held, json_t *record);

/* Sends the keyring, if it has or had one. Comes after the policy and before the workload. */
void delivery_send(struct box *box);

/* The same for the first time, with the keys of node/lending.h. */
void delivery_send_first(struct box *box, const json_t *lent);

/* Sends every running sandbox the changes that its supervisor has not acknowledged. */
void delivery_refresh(struct node *node);

/* These reply with `answer` once no running sandbox is behind: of those with the provider `name`;
 * or of those called `name`, which is NULL for any. */
void delivery_answer_when_loaded(struct client *client, const char *name, json_t *answer);
void delivery_answer_when_in_sync(struct client *client, const char *name, json_t *answer);

/* Call when a supervisor has acknowledged or ended. */
void delivery_settle(struct node *node);

/* Refuses a request to run something if its `command`, `env` or `passed_env` holds a provider's
 * secret. One that is only passed, of a provider that is not among the keys of `attached`, may be
 * meant, and earns a notice. */
must_check bool delivery_screen(const struct node *node, const json_t *request,
                                const json_t *attached, struct strv *notices, struct error *err);
