/* A running sandbox, as the node knows it: its record, and the link to its supervisor. */
#pragma once

#include "base/link.h"
#include "node/box_files.h"
#include "node/client.h"
#include "node/record.h"

struct box {
    LIST_ENTRY(box) entry;
    struct node *node;
    json_t *record; /* as docs/api.md shows it; newer than the store's */
    json_t *recipe; /* see node/recipe.h; NULL if the stored one is not to be believed */
    struct link *link;
    json_t *audit_head;           /* as its supervisor last gave it */
    json_t *last_words;           /* its SUPERVISOR_ENDED, until that is stored */
    json_t *verdict;              /* {reason, error}, if the node has condemned it */
    bool asked_after;             /* by some client, since its launch */
    bool greeted;                 /* its supervisor has answered this node */
    char introduced[DIGEST_SIZE]; /* what peers.c last introduced it by, or empty */
    LIST_HEAD(, waiter) waiters;
    struct event *deadline; /* for a condemned one to end, and then for any to be cleaned up */
    int watch;              /* node/drift.c's own; 0 at first */

    struct remote *remote; /* node/placement/remote.h; NULL on the native driver */

    /* What the supervisor has, or has been sent */
    struct {
        json_int_t revision, provider_revision;
        bool held;
        bool file; /* see drift_hand_over */
    } sent;
};

/* Takes over the wire. */
struct box *box_new(struct node *node, json_t *record, json_t *recipe, int supervisor);

/* The same for a new wire to the same supervisor, which has yet to greet it. */
void box_relink(struct box *box, int supervisor);

/* Forgets one that was never stored. Its supervisor tells the client, and ends. */
void box_abandon(struct box *box);

/* Stores the end of one that this node found dead, once its driver has cleaned up. Until then it
 * is among the ending, with neither a link nor a recipe. */
void box_bury(struct node *node, json_t *record, json_t *said, json_t *verdict);

/* By name, after hearing what its supervisor has to say; NULL if it does not run. */
struct box *box_find(struct node *node, const char *name);

/* Hears all supervisors, so that the store has every end that has happened, or will have it once a
 * driver has answered. */
void boxes_poll(struct node *node);

/* Whether there is such an end: of the sandbox `name`, or with NULL of any. box_find does not wait
 * for it, and stores it without that answer. */
bool boxes_await_drivers(struct node *node, const char *name);
void boxes_settle(struct node *node); /* boxes_poll, and then the same for them all */

/* Whether one more may run, by the max_sandboxes of `settings`. */
must_check bool boxes_check_room(struct node *node, const json_t *settings, struct error *err);

/* Changes the records, which must be copies: usage is never stored. */
void boxes_add_usage(struct node *node, json_t *records);

/* Calls `then` with the record once the sandbox has ended or, with `for_ports`, once it has listed
 * its ports or clearly will not; unless the client has left by then. */
void box_await(struct box *box, struct client *client, bool for_ports,
               void (*then)(struct client *client, const json_t *record));

/* False for a supervisor of the previous release, which must be sent no frame that is newer. The
 * second also refuses one whose link is down. */
bool box_is_current(const struct box *box);
must_check bool box_check_current(const struct box *box, struct error *err);

/* Sends the supervisor what the record has and it has not: a revision, a hold, secrets. */
void box_sync(struct box *box);

/* Whether the supervisor has acknowledged all of those. */
bool box_is_in_sync(const struct box *box);

void box_stop(struct box *box, const char *reason, uint32_t grace_ms);

/* Kills the workload for a fault, with or without its supervisor's help, and records a finding. */
void box_condemn(struct box *box, const char *reason, const struct error *why);

/* Puts an event (see audit_note) into a sandbox's audit log, whether it runs or not. */
void box_note(struct node *node, json_t *record, const json_t *note);
