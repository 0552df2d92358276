/* Who is behind a call: the files that the caller and its ancestors are running. */
#pragma once

#include "init/call.h"

enum {
    PROGRAMS_MAX = 64,
};

/* Zero-initialized is empty. */
struct program_files {
    struct strv paths;
    int fds[PROGRAMS_MAX];
};

/* Appends the caller's pid, its program and its ancestors' programs. If `ret_files` is given, opens
 * those that match init->watched. */
void programs_put_actor(const struct call *call, struct program_files *ret_files, struct buf *out);

/* Hands the files to the supervisor, which pins them. */
void programs_show(struct init *init, struct program_files *files);
void programs_free(struct program_files *files);
