/* The stages of a compilation that concern an image. Without one they change nothing. */
#pragma once

#include "compiler/compilation.h"

/* Fills c->image. Comes before the layers are merged, as their programs' paths are the image's. */
must_check bool image_choose(struct compilation *c);

/* Whether to list `path` is to name the image's own directory, as every OpenShell policy does. */
bool image_provides(const struct compilation *c, const char *path);

/* Where `path` leads inside, if the image has the say in that; else NULL. */
must_check char *image_real_path(const struct compilation *c, const char *path);

/* In place of toolchain_grant. */
void image_settle_paths(struct compilation *c);
