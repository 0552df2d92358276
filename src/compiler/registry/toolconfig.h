/* The configuration files of package managers, read far enough to find their registries. A line is
 * passed over only where the tool would do the same, or has no default to fall back on: else the
 * names of private packages would be asked of the public registry. */
#pragma once

#include "base/json.h"

enum {
    TOML_MAX_DEPTH = 16,
};

/* Each sets members of `settings` to strings, which need not be UTF-8. A key in a section or table
 * is SECTION.KEY. Gives the place in `text` past which it could not read, or NULL. */
typedef const char *toolconfig_reader(struct cursor text, json_t *settings);

toolconfig_reader toolconfig_read_npmrc, toolconfig_read_yarnrc, toolconfig_read_go;
toolconfig_reader toolconfig_read_pip;  /* keys in lower case, with `-` for `_` */
toolconfig_reader toolconfig_read_toml; /* an array's items are KEY.NUMBER */

/* These set a member named for each URI: sources.list(5) in both its styles, and the list of
 * apt-transport-mirror(1). */
toolconfig_reader toolconfig_read_apt_list, toolconfig_read_apt_sources;
toolconfig_reader toolconfig_read_apt_mirrors;
