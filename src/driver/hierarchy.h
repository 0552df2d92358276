/* Where this process may make cgroups: beneath its own, in the hierarchy with the controller. */
#pragma once

#include "base/error.h"

/* Under systemd the node moves to a delegated scope of this name, with its pid after it. */
#define NODE_SCOPE_PREFIX "cordon-node-"

struct hierarchy {
    bool unified; /* cgroup v2 */
    char *mount;  /* where the host has it */
    char *home;   /* the directory to make groups in */
};

/* Finds it, and on v2 has `home` hand the controller down. Free *ret even if this fails, which it
 * does as limit_unavailable, with the remedy. */
must_check bool hierarchy_prepare(const char *controller, struct hierarchy *ret, struct error *err);
void hierarchy_free(struct hierarchy *hierarchy);

/* Whether that can be expected to succeed. It changes nothing. */
bool hierarchy_offers(const char *controller);

/* Always false: that error, for `path` and errno. */
must_check bool hierarchy_refuse(const char *controller, const char *path, struct error *err);

/* A group's interface files. Both fail with errno; the first gives NULL. */
must_check char *cgroup_read(const char *group, const char *file);
must_check bool cgroup_write(const char *group, const char *file, const char *text);
