/* The node, one per user: it compiles policy, keeps the records, and starts sandboxes. It is never
 * on a workload's path, so it can die or leave while they run. */
#pragma once

#include <event2/event.h>
#include <sys/queue.h>

#include "base/dirs.h"
#include "driver/driver.h"

struct node {
    struct event_base *loop;
    struct dirs dirs;
    const struct driver *driver;
    struct store *store;
    struct pool *pool;
    struct box_files *next_files; /* made ahead, for the next new sandbox */
    LIST_HEAD(, box) running;
    json_int_t running_count;
    LIST_HEAD(, box) ending;          /* until nothing is left of them, and their end is stored */
    TAILQ_HEAD(, revision) revisions; /* see node/revision.h */
    json_t *hold;                     /* of the workspace, or NULL */
    struct sentry *sentry;            /* node/drift.c's own; NULL at first */
    json_t *providers;                /* see node/providers.h */
    LIST_HEAD(, confirmation) confirmations; /* see node/delivery.h */
    struct inbox *inbox;                     /* node/approvals.c's own; NULL at first */
    struct issuer *issuer;                   /* node/identity.c's own; likewise */
    struct notary *notary;                   /* node/receipts.c's own; likewise */

    struct event *listening;
    size_t clients;
    struct event *chores; /* what can wait until nobody does */
    struct event *idle;
    int64_t last_launch; /* 0 before the first */
    bool orphans_sought; /* node/recovery.c has been through every sandbox's directory */
};

/* Call when a client or a sandbox has come or gone. */
void node_stir(struct node *node);
void node_note_launch(struct node *node);

/* Stops listening, and exits once the present turn of the loop is over. */
void node_leave(struct node *node);
