/* Every sandbox's approvals, as the node has heard of them. They are read from the store when
 * first needed. A supervisor can change an approval's state, and never what it is about. */
#pragma once

#include "node/box.h"

/* An object of them by id, oldest first. All are borrowed until the inbox next changes. */
const json_t *inbox_all(struct node *node, struct error *err);
json_t *inbox_find(struct node *node, const char *id, struct error *err);
void inbox_fail_unknown(const char *id, struct error *err);

/* The scopes are once, sandbox and project. */
bool inbox_offers(const json_t *approval, const char *scope);
const char *inbox_default_scope(const json_t *approval);

/* One that is new, or what has changed in one. */
void inbox_hear(struct box *box, const json_t *said);

/* Stores a change that the node has made, and tells those who watch. */
must_check bool inbox_update(struct node *node, const json_t *approval, struct error *err);

/* Its revision is in force, even if the sandbox has ended before it could say so. */
void inbox_grant(struct node *node, json_t *approval, json_t *decision);

/* A sandbox has ended; and it has been removed. */
void inbox_close(struct node *node, const json_t *record);
void inbox_remove(struct node *node, const json_t *record);

/* As docs/openapi.yaml has it. */
must_check json_t *inbox_view(const json_t *approval, const struct principal *who);
bool inbox_shows(const json_t *approval, const struct principal *who);

/* Answers the client once the approval is settled. */
void inbox_await(struct client *client, const json_t *approval);

/* Sends it a line for each that is new or changes, of one sandbox unless that is NULL. */
void inbox_follow(struct client *client, const char *sandbox, bool settled_too);
void inbox_send(struct client *client, const json_t *approval);

/* approvals_notify.c: has the user's own command run, soon, unless it is settled by then. */
void notify_user(struct node *node, const json_t *approval);
