/* Where a sandbox runs. The rest of the node speaks to every driver through these calls, which are
 * those of docs/driver-contract.md. local.c answers for the native driver, in this process, and
 * remote.c for one that is a program. Whatever has to ask such a program first can fail as pending:
 * see consult.h. */
#pragma once

#include "compiler/compile.h"
#include "node/node.h"

struct box;

/* One launch, until its sandbox has begun. Zero-initialized needs no freeing. */
struct placement {
    const struct contract *contract;
    struct node *node;
    const struct compiled *compiled;
    const json_t *settings;  /* as the supervisor is sent them */
    struct layout *layout;   /* NULL if the driver does not share this host's files */
    struct opening *opening; /* remote.c's own */
};

struct contract {
    /* Refuses a driver that may not or cannot take the policy. It changes nothing. `inputs` are
     * those that the policy was compiled from. */
    bool (*admit)(struct placement *placement, const json_t *inputs, struct error *err);

    /* Gives a wire to the supervisor of a sandbox that is being made, or -1. `layout` is there. */
    int (*create)(struct placement *placement, const struct site *site, struct error *err);

    /* Adds `objects` to the record, and `protections` to its launch receipt. It can have to wait
     * for init, so ask late. */
    void (*describe)(struct placement *placement, json_t *record, json_t *receipt);

    /* A descriptor that turns readable when that sandbox is gone. */
    int (*watch)(struct placement *placement, const json_t *record);

    /* The receipt is stored, unless `box` is NULL. Either way the placement is spent. */
    void (*conclude)(struct placement *placement, struct box *box);

    /* These three may be NULL. A revision is about to be stored; the record may have a revision or
     * providers that the driver has not been told of; the node is letting go of the box. */
    void (*expect)(json_t *record);
    void (*network_policy)(struct box *box);
    void (*forget)(struct box *box);

    /* For a list of records of running sandboxes, sets `usage` in each that it can. */
    void (*usage)(struct node *node, json_t *records);

    /* Ends a sandbox whose supervisor cannot. False if none was there. */
    bool (*kill)(struct node *node, const json_t *record);

    /* For one that has ended. Gives a descriptor, readable once nothing is left, or -1. */
    int (*destroy)(struct node *node, json_t *record);
    long destroy_ms;    /* how long to wait for that */
    bool destroy_turns; /* it takes turns of the node's loop, so it must not be waited for in one */

    /* The end receipt's `cleanup`. */
    json_t *(*remains)(const struct node *node, const json_t *record);
};

extern const struct contract local_contract, remote_contract;

const struct contract *contract_of(const json_t *record);

/* compile_request, with this node's drivers. */
must_check bool placement_compile(struct node *node, const json_t *request, struct compiled *ret,
                                  struct error *err);

/* What a driver now says of itself, as in capabilities.h; and of its files, as in
 * compiler/placement.h. */
const json_t *placement_capabilities(struct node *node, const char *driver, struct error *err);
const json_t *placement_advert(struct node *node, const char *driver, struct error *err);

/* Refuses what a launch on a driver with these capabilities would. They are NULL for `native`. */
must_check bool placement_rehearse(const struct node *node, const struct compiled *compiled,
                                   const json_t *capabilities, struct error *err);

/* The first step of a launch. `compiled` must outlast the placement. */
must_check bool placement_admit(struct placement *ret, struct node *node,
                                const struct compiled *compiled, const json_t *inputs,
                                struct error *err);
void placement_free(struct placement *placement);

/* Whether a sandbox made from these inputs has this host's files. */
bool placement_shares_files(const json_t *inputs);

/* Has the drivers measure a running sandbox, or all if `name` is NULL, for contract.usage. */
must_check bool placement_measure(struct node *node, const char *name, struct error *err);

/* For a new node: compares what the drivers have with what runs. */
void placement_recover(struct node *node);
