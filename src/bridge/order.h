/* What an outpost is to build, as JSON. It enforces all of the policy, or sends INIT_FAILED.
 *
 *     policy, digest   the effective policy's text, and its digest, which the outpost checks
 *     layout           where files are shared: {user, group, steps, guard}
 *     site             elsewhere: {project, policy_files, gitconfig, trust, home_files}
 *
 * A step is {kind, path, text, as_owner, overlaid}: see sandbox/view.h and driver/layout.h. `guard`
 * is that of sandbox/guard.h, and order.c has the names of both. `policy_files` are to be protected
 * too. `gitconfig` and `home_files`, as {PATH: TEXT}, are what the home starts with. A path or text
 * that is not UTF-8 is an array of its bytes. */
#pragma once

#include "bridge/bridge.h"

must_check json_t *order_to_json(const struct bridge_order *order);

const char *order_project(const struct bridge_order *order);

/* Fails unless it has the order's digest. */
must_check struct policy *order_read_policy(const json_t *order, struct error *err);

/* What a place that shares no files is sent: a directory with the project, under this name, and
 * with what the agent brings along from the host, as {NAME: HOST PATH}. NAME is the index in the
 * policy's agent.mounts. Denied files, sockets and pipes are left out, and times are not kept. */
#define ORDER_PROJECT "project"
must_check json_t *order_luggage(const struct policy *policy);

/* Lays the member `site` out against this machine, which keeps that directory at `store`. */
must_check struct layout *order_lay_out(const json_t *order, struct policy *policy,
                                        const char *store, struct error *err);

/* The member `layout`. Sources in the host's files are taken to lie beneath `files`. */
must_check struct layout *order_read_layout(const json_t *order, const char *files,
                                            struct error *err);
