/* The node's hold on a sandbox whose supervisor runs in its place: see fleet/protocol.h. The rest
 * of the node has an envoy for that supervisor, and remote.c for the driver. Its record also has
 *
 *     objects   {supervises: true, keeps_no_changes, envoy: [ARGUMENT...], loopback}
 *     place     {link: "up" or "down"}
 *
 * loopback.h describes `loopback`. */
#pragma once

#include "node/box.h"

static inline bool tether_is(const json_t *record)
{
    return json_get_bool(json_object_get(record, "objects"), "supervises");
}

/* For a new node. Gives the box, on a link that is yet to be made. */
struct box *tether_take_back(struct node *node, json_t *record, json_t *recipe, struct error *err);

/* These take any box. */
bool tether_on_linked(struct box *box); /* ENVOY_LINKED */
bool tether_on_closed(struct box *box); /* true if the sandbox goes on, and a new link is sought */
void tether_bound(struct box *box);     /* tells its envoy of loopback, if the policy has changed */
void tether_forget(struct box *box);

/* A SUPERVISOR_STOP, to say again on a new link. Its place is destroyed if it does not obey. */
void tether_note_stop(struct box *box, struct cursor body);

/* After that, for one whose changes are not wanted: it has less time, and without a link none. */
void tether_discard(struct box *box);

/* Ask before each secret. One that is refused it is due the same with its next link. */
must_check bool tether_may_confide(struct box *box);

/* Whether the first try at a new link is under way; consult_stir follows it. */
bool tether_is_calling(const struct box *box);
bool tether_is_down(const struct box *box);

/* For a command. It also refuses a link that is about to be cut for want of trust. */
must_check bool tether_check_link(const struct box *box, struct error *err);

/* What the driver's `list` has of it: its row, or NULL. */
void tether_on_listed(struct box *box, const json_t *row);

/* orphans.c. Destroys a place that has no record and, if it had a supervisor, adds a receipt. */
void orphans_destroy(struct node *node, const char *driver, const char *id, const json_t *row);
