/* What a layout has to know of the image that is its root. `root` is that one's real path. */
#pragma once

#include "driver/layout.h"

/* Whether the image has `path` under that very name, with no link on the way. */
bool image_view_has(const char *root, const char *path);

/* Refuses a layout that would mount where the image has a link, or beneath one of its files. */
must_check bool image_view_check(const char *root, const struct layout *layout, struct error *err);
