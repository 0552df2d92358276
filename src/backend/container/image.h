/* The container's root: cordon-outpost and cordon-init, and nothing else. */
#pragma once

#include "backend/container/engine.h"

#define IMAGE_OUTPOST "/cordon-outpost"

/* The digest by which the engine knows an image of exactly those in `programs`. It is imported if
 * need be, under a lock on `directory`, and never pulled. */
must_check char *image_provide(const struct engine *engine, const char *programs,
                               const char *directory, struct error *err);
