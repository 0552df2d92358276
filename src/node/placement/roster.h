/* The drivers that are programs: those that come with Cordon, and those of node.yaml. One is
 *
 *     {name, builtin, command: [WORD...], options, env, provider?, credential?, on_trial?}
 *
 * where the command starts with an absolute path. */
#pragma once

#include "base/json.h"
#include "node/node.h"

/* {NAME: driver}. Neither looks at providers. */
must_check json_t *roster_load(const struct node *node, struct error *err);
must_check json_t *roster_find(const struct node *node, const char *name, struct error *err);

/* Whether a driver may be given secrets: by node.yaml as it is now, or as roster_load gave it. */
must_check bool roster_check_trusted(const struct node *node, const char *driver,
                                     struct error *err);
must_check bool roster_check_trusted_among(const json_t *drivers, const char *name,
                                           struct error *err);

/* {VARIABLE: secret}, or null for a driver with no provider. */
must_check json_t *roster_credential(const struct node *node, const json_t *driver,
                                     struct error *err);

/* What the host may run for a driver: its program, and each file that an argument names. */
void roster_add_programs(const json_t *driver, struct strv *ret);

/* The same for each of `drivers` in node.yaml's settings. */
void roster_add_all_programs(const json_t *settings, struct strv *ret);

/* STATE/drivers/NAME/LEAF */
must_check char *roster_path(const struct node *node, const char *name, const char *leaf);

/* Where a driver looks for programs. Not the PATH of whoever started the node, which may well have
 * a project's directory in it. */
#define DRIVER_PATH "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
