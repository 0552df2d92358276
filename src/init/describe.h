/* What a process is about to run, read at the stop that ends its execve(2). By then the kernel has
 * opened the file and copied the arguments, and the caller's other threads and memory are gone. */
#pragma once

#include "init/call.h"
#include "policy/command.h"

/* Zero-initialized is empty. */
struct description {
    char *program, *workdir;
    struct buf cmdline;
    struct strv argv;
    struct buf aliases; /* of struct command_alias, which own their names */
};

/* False if init may not look at it. Of `call`, only `init` and `thread` are used. */
must_check bool describe_exec(const struct call *call, struct description *ret);
void description_free(struct description *description);

/* Borrows from it. */
struct command description_command(const struct description *description);

/* False if another process has written to the arguments since. */
bool description_still_holds(const struct call *call, const struct description *description);
