/* How an engine is told to confine the container. options.c gives the reasons. */
#pragma once

#include "backend/container/engine.h"

/* Appends arguments of `run`. Writes the seccomp profile into the directory `scratch`. */
must_check bool options_add(const struct engine *engine, const char *scratch, struct strv *args,
                            struct error *err);

/* The same for the launch receipt. */
must_check json_t *options_protections(const struct engine *engine);
