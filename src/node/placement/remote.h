/* A running sandbox whose driver is a program. Its record has
 *
 *     objects   {place, digests, cleanup?, out_of_memory?}: its id there, the digests that the
 *               driver may have, and what `destroy` said
 *     place     {digest, revision, provider_revision, details, protections, error?}, as last heard
 *
 * remote.c is the contract, opening.c the making of a place, and reconcile.c its end. */
#pragma once

#include "node/box.h"
#include "node/placement/conversation.h"
#include "node/placement/placement.h"

struct remote {
    struct link *bridge;          /* until it has said what the outpost has */
    struct opening *maker;        /* until the driver has given the stream */
    struct conversation *telling; /* a network_policy that is under way */
    json_t *told;                 /* {digest, revision, provider_revision} of the last one */
    json_t *plausible;            /* the digests that it had when the last `list` was asked */
    json_t *usage;
    struct tether *tether; /* tether.c's own; NULL unless a station has been sought */
    bool is_heard; /* a new node listens first: to tell the driver would cover up its drift */
};

static inline const char *remote_id(const json_t *record)
{
    return json_get_string(json_object_get(record, "objects"), "place");
}

static inline const char *remote_driver(const json_t *record)
{
    return json_get_string(record, "driver") ?: "";
}

/* Whether it is an object that a record can hold. */
static inline bool remote_is_modest(const json_t *object)
{
    return json_is_object(object) && json_dumpb(object, NULL, 0, JSON_COMPACT) <= 16 << 10;
}

/* remote.c */
struct remote *remote_of(struct box *box);
must_check json_t *remote_status(const json_t *record); /* as `told`, of its policy */
void remote_tell(struct box *box);

/* Takes the driver's word that it has `status`, with this digest; or stops it for drift. */
bool remote_hear(struct box *box, const json_t *status, const json_t *digest);
void remote_drifted(struct box *box, const json_t *digest);

/* opening.c: the members of struct contract */
bool opening_admit(struct placement *placement, const json_t *inputs, struct error *err);
int opening_create(struct placement *placement, const struct site *site, struct error *err);
void opening_describe(struct placement *placement, json_t *record, json_t *receipt);
int opening_watch(struct placement *placement, const json_t *record);
void opening_conclude(struct placement *placement, struct box *box);
void opening_disown(struct opening *opening); /* its box is going */

/* reconcile.c. The first keeps an eye on a driver for as long as it has anything, and the second
 * looks soon. The third gives
 * a descriptor as contract.destroy does; `objects` gets `cleanup`, and may be NULL. */
void reconcile_expect(struct node *node, const char *driver);
void reconcile_hasten(struct node *node, const char *driver);
int reconcile_destroy(struct node *node, const char *driver, const char *id, json_t *objects);

/* Takes over `ended`, which may be -1. The place is not destroyed until that is readable, since it
 * may have the project's changes yet to send. An earlier one counts instead, until it
 * is readable. */
void reconcile_defer(struct node *node, const json_t *record, int ended);
