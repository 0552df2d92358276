/* Why a prerequisite of the wall is missing, and what to do about it. A launch and `cordon doctor`
 * both come here, so they give the same answer. Each function sets *err from the errno `cause` of a
 * step that has already failed. They read the machine's settings and never change them. */
#pragma once

#include "base/error.h"

/* clone() of the namespaces failed, or the first privileged step inside them did. */
void remedy_for_namespaces(struct error *err, int cause);

/* A fresh /proc could not be mounted. */
void remedy_for_proc(struct error *err, int cause);

/* The filter could not be installed with its listener. */
void remedy_for_seccomp(struct error *err, int cause);

/* Landlock gave no ABI version; `cause` is 0 if it gave one that is too old. */
void remedy_for_landlock(struct error *err, int cause);

/* A process could not read the memory of its own child, as init must to see a call's arguments. */
void remedy_for_tracing(struct error *err, int cause);

/* The grant `path` could not be given an id-mapped mount. */
void remedy_for_idmap(struct error *err, int cause, const char *path);

/* Whether a parent may read its children's memory here, which the broker lives on. */
must_check bool remedy_check_tracing(struct error *err);
