/* A running sandbox, as the node knows it: its record, and the link to its supervisor. */
#pragma once

#include "base/link.h"
#include "node/box_files.h"
#include "node/server.h"

struct box {
    LIST_ENTRY(box) entry;
    struct node *node;
    json_t *record; /* as docs/api.md shows it; newer than the store's */
    struct link *link;
    json_t *last_words; /* its SUPERVISOR_ENDED, until that is stored */
    bool asked_after;   /* by some client, since its launch */
    bool greeted;       /* its supervisor has answered this node */
    LIST_HEAD(, waiter) waiters;
};

/* Takes over the wire. */
struct box *box_new(struct node *node, json_t *record, int supervisor);

/* Forgets one that was never stored. Its supervisor tells the client, and ends. */
void box_abandon(struct box *box);

/* By name, after hearing what its supervisor has to say; NULL if it does not run. */
struct box *box_find(struct node *node, const char *name);

/* Hears all supervisors, so that the store has every end that has happened. */
void boxes_poll(struct node *node);

/* Takes back the sandboxes that the last node left running, and closes the others' records. */
must_check bool boxes_reconcile(struct node *node, struct error *err);

/* Calls `then` with the record once the sandbox has ended or, with `for_ports`, once it has listed
 * its ports or clearly will not; unless the client has left by then. */
void box_await(struct box *box, struct client *client, bool for_ports,
               void (*then)(struct client *client, const json_t *record));

/* False for a supervisor of the previous release, which must be sent no frame that is newer. */
bool box_is_current(const struct box *box);

/* Puts an event (see audit_note) into a sandbox's audit log, whether it runs or not. */
void box_note(struct node *node, json_t *record, const json_t *note);

/* A receipt's common members. */
must_check json_t *box_receipt(const json_t *record, const char *kind, json_int_t time);
