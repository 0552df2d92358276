/* The configuration files of package managers, read far enough to find their registries. What is
 * not understood is passed over: it can only fail to name one. */
#pragma once

#include "base/json.h"

/* Each sets members of `settings` to strings. A key in a section or table is SECTION.KEY. */
typedef void toolconfig_reader(struct cursor text, json_t *settings);

toolconfig_reader toolconfig_read_npmrc; /* Go's env file is a subset */
toolconfig_reader toolconfig_read_pip;   /* keys in lower case, with `-` for `_` */
toolconfig_reader toolconfig_read_toml;  /* strings of one line only */

/* These set a member named for each URI: sources.list(5) in both its styles, and the list of
 * apt-transport-mirror(1). */
toolconfig_reader toolconfig_read_apt_list, toolconfig_read_apt_sources;
toolconfig_reader toolconfig_read_apt_mirrors;
