/* Handlers for the calls that make, change or remove a file. */
#pragma once

#include "init/call.h"

/* In open.c */
long files_open(struct call *call);
long files_creat(struct call *call);
long files_truncate(struct call *call);

/* In files.c */
long files_mkdir(struct call *call);
long files_mknod(struct call *call);
long files_symlink(struct call *call);
long files_link(struct call *call);
long files_unlink(struct call *call);
long files_rmdir(struct call *call);
long files_rename(struct call *call);
long files_chmod(struct call *call);
long files_fchmod(struct call *call);
long files_setxattr(struct call *call);
long files_removexattr(struct call *call);

/* A set-id file in a shared directory would lend its owner's rights to anyone on the host. */
#define SET_ID (S_ISUID | S_ISGID)
