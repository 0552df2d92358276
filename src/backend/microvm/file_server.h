/* How virtiofsd is run. There are two programs of that name: one that came with QEMU until 7.2, and
 * the one that has replaced it. They differ in their options and in how they confine themselves. */
#pragma once

#include "base/strv.h"

#define FILE_SERVER "/usr/libexec/virtiofsd"
#define FILE_SERVER_OF_QEMU "/usr/lib/qemu/virtiofsd"

/* Readies this process, in the jail, to become the server of one of guest.h's two shares. `program`
 * is a real path. Fails with errno. */
must_check bool file_server_prepare(const char *program, bool cached, int listener,
                                    struct strv *ret_argv);
