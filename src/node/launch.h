/* Starting a sandbox. On success the client has gone to its supervisor. */
#pragma once

#include "compiler/compile.h"
#include "node/client.h"

must_check bool launch_new(struct client *client, const json_t *request, struct error *err);

/* Under the very policy that it had. */
must_check bool launch_again(struct client *client, json_t *record, const json_t *request,
                             struct error *err);

/* Whether the driver could lay `next` out, for a sandbox that is about to be stopped for it. */
must_check bool launch_rehearse(struct node *node, const json_t *recipe,
                                const struct compiled *next, struct error *err);

/* Appends what a launch by `caller`, a request, would protect now and `files` does not. */
must_check bool launch_find_newcomers(const struct node *node, const struct file_policy *files,
                                      const json_t *caller, struct strv *ret, struct error *err);

/* Sets the members of a record that follow from its policy. */
void launch_note_policy(json_t *record, const struct policy *policy);
