/* What the two halves of a launch share: launch.c, its order, and launch_site.c, what it is made
 * from. */
#pragma once

#include "node/box_files.h"
#include "node/launch.h"
#include "node/placement/placement.h"
#include "node/setup.h"
#include "node/ssh_agent.h"
#include "sandbox/spawn.h"

struct launch {
    struct node *node;
    struct client *client;
    const json_t *request;
    struct compiled compiled;
    struct spawn spawn;
    json_t *settings;
    char *trust; /* see sandbox/trust.h */
    json_t *record;
    json_t *recipe; /* what it takes to start again, besides the record and the policy */
    bool is_new, limits_clamped;
    struct box_files *files;
    struct placement placement;
    struct setup_order setup;
    struct ssh_forwarding *ssh;
    int supervisor;
};

/* Fills `settings` and `trust`. */
must_check bool launch_read_settings(struct launch *launch, bool keeps_home, struct error *err);

/* Has the driver begin the sandbox, and fills `supervisor`. */
must_check bool launch_make_place(struct launch *launch, struct error *err);
