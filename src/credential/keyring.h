/* A sandbox's secrets. The node sends all of them whenever one changes:
 *
 *     {"revision": 7,
 *      "providers": {NAME: {"enabled": true,
 *                           "variables": {VARIABLE: {"secret": "...", "placeholder": "..."}}}}}
 *
 * A provider that is disabled needs no "secret", nor does a variable that has had one and says
 * "kept": true. One that cannot be enabled again also says
 * "removed": true, or is no longer listed. Requests are signed with AWS_ACCESS_KEY_ID,
 * AWS_SECRET_ACCESS_KEY and, if there is one, AWS_SESSION_TOKEN. credential/placeholder.h makes
 * placeholders. */
#pragma once

#include "base/cursor.h"
#include "base/error.h"

enum {
    KEYRING_MAX_PROVIDERS = 64, /* over its life */
    KEYRING_MAX_RETIRED = 8,    /* earlier secrets of one variable that replies are searched for */
};

struct keyring;

/* Makes *keyring if it is NULL, and else changes it in place: exchanges in flight go on with the
 * new contents. A failure, keyring_invalid, changes nothing. The caller wipes `json`. */
must_check bool keyring_load(struct keyring **keyring, struct cursor json, struct error *err);

/* Whether one of these providers is enabled. If not, provider_disabled says why. */
must_check bool keyring_any_enabled(const struct keyring *keyring, const char *const *names,
                                    size_t count, struct error *err);

/* Wipes it. Takes NULL. */
void keyring_free(struct keyring *keyring);

/* The provider revision; 0 for NULL. */
uint64_t keyring_revision(const struct keyring *keyring);
