/* Paths as text. Nothing here looks at a disk. A clean path is absolute and has no `.`, `..`,
 * doubled or trailing slash. */
#pragma once

#include "base/scope.h"

/* If clean `path` is `dir` or lies beneath it: the rest, without a leading slash. Else NULL. */
const char *path_below(const char *path, const char *dir);

static inline bool path_within(const char *path, const char *dir)
{
    return path_below(path, dir) != NULL;
}

/* `name` beneath `dir`, or `name` itself if it is absolute. */
must_check char *path_join(const char *dir, const char *name);

/* path_join, made clean. `..` drops the component before it, whatever that is on disk. */
must_check char *path_clean(const char *dir, const char *name);

/* The directory that holds a clean path; "/" for "/". */
must_check char *path_parent(const char *path);

/* What follows the last slash. */
const char *path_name(const char *path);

/* Whether a name is `.` or `..`. */
bool path_is_dots(const char *name);
