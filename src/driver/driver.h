/* A driver provides a place to run. It says what its workloads need before the policy is compiled,
 * and is then given that policy, to enforce as it is or to refuse. */
#pragma once

#include "policy/policy.h"

enum {
    CONTRACT_VERSION = 1, /* of docs/driver-contract.md, for a driver that is a program */
};

/* What a sandbox is made from. */
struct site {
    const struct policy *policy;
    const char *home_store; /* a directory of the node's that holds HOME; NULL to keep nothing */
    const char *gitconfig;  /* what ~/.gitconfig starts as, or NULL */
    const struct strv
        *policy_files;        /* to protect as well, or the workload could widen its next run */
    const char *trust;        /* a recipe (see sandbox/trust.h), or NULL */
    const json_t *home_files; /* {PATH: TEXT}: more files that the home starts with; may be NULL */
    const char *review_store; /* a directory of the node's for driver/overlay.h, or NULL */

    /* What is to be at the places of sandbox/lent.h; either may be NULL. */
    const char *ssh_socket, *login_store;
    const char *image; /* the real path of the policy's image, unpacked; or NULL */
};

struct layout; /* a site, worked out against the machine as it is now */

/* A sandbox that is under construction. The supervisor is to be given both descriptors. */
struct place {
    int link;     /* a wire to init: see sandbox/messages.h */
    int lifeline; /* the sandbox dies when this is closed */
};

struct driver {
    struct layout *(*lay_out)(const struct site *site, struct error *err);
    void (*layout_free)(struct layout *layout);

    /* For the receipt: what will stand between the workload and the host. */
    json_t *(*protections)(const struct layout *layout);

    /* The variables that describe the workload's account, such as HOME and USER. */
    void (*account_env)(const struct layout *layout, struct strv *env);

    /* Builds ahead what it can of `like`; with `common`, only what most layouts have. */
    struct place *(*prepare)(const struct layout *like, bool common, struct error *err);

    /* Whether the place can still become exactly `layout`. */
    bool (*fits)(struct place *place, const struct layout *layout);

    /* Completes a place that fits. A failure from then on reaches the supervisor. */
    bool (*attach)(struct place *place, const struct layout *layout, struct error *err);

    /* Lets go of it, which ends it unless it was attached. */
    void (*place_free)(struct place *place);

    /* Names an attached place's kernel objects, as JSON to store and to give to the three below,
     * in any later node too. Waits until they exist. NULL if they never will. */
    json_t *(*name_objects)(struct place *place);

    /* A descriptor that turns readable once no process is left; -1 if there is none to wait for. */
    int (*watch)(const json_t *objects);

    /* Kills the sandbox, and never a process that has come by its pid. False if none was there. */
    bool (*end_orphan)(const json_t *objects);

    /* For a list of them, a list of {"cpu_ms", "memory_bytes", "processes", "threads"} or null. */
    json_t *(*usage)(const json_t *objects_list);

    /* Removes what has outlasted the processes, and looks at what is left, without waiting:
     * {"clean", "processes", "mounts", "cgroups"}. A count is null where it cannot be had, and
     * "processes" is 1 for any number. */
    json_t *(*remains)(const json_t *objects);
};

/* This host's kernel. */
extern const struct driver native_driver;
