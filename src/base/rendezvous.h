/* A Unix socket at which two programs meet, whichever of them starts first. Its path may be longer
 * than an address holds. Both calls fail with errno. */
#pragma once

#include <limits.h>
#include <sys/types.h>

#include "base/scope.h"

#define RENDEZVOUS_FOREVER LONG_MAX

/* The listener does not block. */
must_check int rendezvous_listen(const char *path, mode_t mode);

/* Waits until somebody listens there. */
must_check int rendezvous_call(const char *path, long patience_ms);
