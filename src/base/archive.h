/* A tree of files as a stream, for `cordon cp`. The same code runs on both sides of the wall, and
 * neither side trusts the other's stream. */
#pragma once

#include "base/error.h"

/* Writes the file, link or directory at `path` to `out`. Follows no link beneath `path`. */
must_check bool archive_pack(const char *path, int out, struct error *err);

/* Unpacks as cp -R would: into `path` if that is a directory, and else as `path`. `name` is what
 * the top entry is called in the first case; the stream has no say in it. */
must_check bool archive_unpack(int in, const char *path, const char *name, struct error *err);
