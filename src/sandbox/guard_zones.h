/* Which of a guard's zones hold a path, or lie beneath it. A project with many submodules has
 * thousands, and init asks at every call that changes a file. */
#pragma once

#include "sandbox/guard.h"

/* ZONE_PRIVATE and NULL if none holds it. A guard whose index is out of date denies everything. */
enum zone_kind guard_zone_of(const struct guard *guard, const char *path, const char **ret_zone);

/* The strictest kind of zone beneath `path`; ZONE_PRIVATE if there is none. */
enum zone_kind guard_zone_beneath(const struct guard *guard, const char *path);

/* The longest zone that holds `path`, or NULL. */
const char *guard_zone_path(const struct guard *guard, const char *path);
