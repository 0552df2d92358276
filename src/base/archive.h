/* A tree of files as a stream, for `cordon cp`. The same code runs on both sides of the wall, and
 * neither side trusts the other's stream. Numbers are big-endian.
 *
 *     archive = "cordon archive 1\n" entry          the top entry's name is empty
 *     entry   = 'f' u32 mode, name, run... , u32 0  a file
 *             | 'l' u32 mode, name, run             a symbolic link and its target
 *             | 'd' u32 mode, name, entry... , 'e'  a directory
 *     name    = run                                 one component
 *     run     = u32 length, bytes
 *
 * There are no paths to climb out by, and no way to say device, hard link or owner. */
#pragma once

#include <sys/types.h>

#include "base/error.h"

#define ARCHIVE_TRUNCATED "archive_truncated" /* the error's code when the stream ends early */

enum {
    ARCHIVE_MAX_DEPTH = 256, /* directories, one within another */
};

/* Writes the file, link or directory at `path` to `out`. Follows no link beneath `path`. */
must_check bool archive_pack(const char *path, int out, struct error *err);

/* The same, but it passes over the login that is mounted at `login`, if one is. */
must_check bool archive_pack_without(const char *path, const char *login, int out,
                                     struct error *err);

/* Asked about each entry beneath the top one. */
struct archive_filter {
    bool (*keeps)(const void *context, const char *path, mode_t mode);
    const void *context;
};

must_check bool archive_pack_some(const char *path, const struct archive_filter *filter, int out,
                                  struct error *err);

struct archive_member {
    const char *name, *path;
    const struct archive_filter *filter;
};

/* Writes a directory that is nowhere, and holds each member's `path` as its `name`. */
must_check bool archive_pack_together(const struct archive_member *members, size_t count, int out,
                                      struct error *err);

/* Unpacks as cp -R would: into `path` if that is a directory, and else as `path`. `name` is what
 * the top entry is called in the first case, or "." for `path` itself; the stream has no say in it.
 *
 * Nothing is written through a link: one that is in the way is replaced, or is an error if it
 * stands for a directory or is `path` itself (without a trailing slash). Modes lose their set-id
 * and sticky bits, and the umask applies. What was unpacked before a failure stays, but no part of
 * a file does. */
must_check bool archive_unpack(int in, const char *path, const char *name, struct error *err);
