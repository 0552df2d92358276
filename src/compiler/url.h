/* Where a provider or a package registry is, as a sandbox would say it: the host's loopback is
 * host.cordon.internal. Either text may hold a password, so a failure quotes nothing, and *ret_why
 * is a static phrase to follow "it". */
#pragma once

#include "base/strv.h"
#include "policy/host.h"
#include "policy/tree.h"

enum {
    URL_MAX_PATH = 1024,
};

struct url {
    bool secure;
    bool had_credentials; /* they are dropped */
    struct host host;
    uint16_t port;
    char path[URL_MAX_PATH + 1]; /* without a trailing slash, and safe between any quotes */
};

/* http or https, with no query or fragment. */
must_check bool url_parse(const char *text, struct url *ret, const char **ret_why);

/* HOST[:PORT], where the host may be a pattern, and port 443 is the default. */
must_check bool url_parse_host(const char *text, struct url *ret, const char **ret_why);

must_check char *url_format(const struct url *url);
must_check char *url_authority(const struct url *url); /* without the scheme's own port */

/* An endpoint in policy syntax for the host and port, with the keys of the map `options`, which
 * may be NULL. */
must_check struct tree *url_endpoint(const struct url *url, const struct tree *options,
                                     struct error *err);

/* Gives such an endpoint those keys of another map, or NULL, that it lacks. */
void url_endpoint_add(struct tree *endpoint, const struct tree *options);
