/* The native driver's reading of a policy: the mounts to make, and the names to guard. */
#pragma once

#include "driver/driver.h"
#include "sandbox/guard.h"
#include "sandbox/view.h"

/* Which file a path led to. The birth time tells a new file from one whose number it reuses. */
struct file_id {
    uint64_t device, inode, born;
    uint32_t owner, group;
};

struct layout_step {
    struct step step; /* owns its strings */
    struct file_id id;
    bool common;    /* nearly every sandbox has it */
    bool as_owner;  /* root's workload is to be the owner there */
    bool transient; /* no other sandbox will have it */
    bool overlaid;  /* the next step makes it writable */
};

struct layout {
    char digest[DIGEST_SIZE];
    uint32_t user, group; /* inside */
    char *user_name;
    int landlock_abi;
    bool watch_execs;
    uint64_t limits[LIMIT_COUNT];
    struct layout_step *steps; /* a directory before what it holds */
    size_t count;
    struct guard guard;
};

must_check struct layout *layout_new(const struct site *site, struct error *err);
void layout_free(struct layout *layout);

/* For an outpost: the same, with the project somewhere else than the policy has it. */
struct layout_copy {
    const char *project, *kept_at;
};
must_check struct layout *layout_around_copy(const struct site *site,
                                             const struct layout_copy *copy, struct error *err);

/* The part of layout_new that no file has a say in. Fails if this kernel cannot enforce it. */
must_check bool layout_take_policy(struct layout *layout, const struct policy *policy,
                                   struct error *err);

/* An order in which a directory comes directly before all that it holds. */
int layout_compare_paths(const char *a, const char *b);
