/* Registries are skopeo's business: their protocol, logins, mirrors and signatures. One without TLS
 * needs `insecure = true` in containers-registries.conf(5). */
#pragma once

#include <stdint.h>

#include "base/error.h"

/* Whether it is on the PATH. The error is skopeo_missing. */
must_check bool skopeo_check(struct error *err);

/* Copies the image for this platform into `dir`, in skopeo's own form. It is stopped soon after
 * `limit` bytes. */
must_check bool skopeo_fetch(const char *reference, const char *dir, uint64_t limit,
                             struct error *err);
