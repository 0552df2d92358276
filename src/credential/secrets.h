/* The inside of a keyring, for this folder alone. */
#pragma once

#include "base/strv.h"
#include "credential/keyring.h"
#include "credential/patterns.h"

#define AWS_KEY_ID "AWS_ACCESS_KEY_ID"
#define AWS_SECRET_KEY "AWS_SECRET_ACCESS_KEY"
#define AWS_TOKEN "AWS_SESSION_TOKEN"

struct keyring_variable {
    char *name, *placeholder;
    size_t mark_at;     /* in the placeholder */
    const char *secret; /* the last of `known`, or NULL if it may not be used */
    struct strv known;
};

struct keyring_provider {
    char *name;
    bool enabled, removed;
    bool same_lengths; /* each secret is as long as its placeholder */
    bool unreserved;   /* and none needs escaping */
    struct keyring_variable *variables;
    size_t variable_count;
};

/* A provider keeps its index for good, so a set of them is a word with a bit for each. */
typedef uint64_t provider_set;

struct keyring {
    uint64_t revision;
    struct keyring_provider *providers;
    size_t provider_count;
    struct patterns patterns; /* of every secret that is known */
};

/* The set of that one provider, which is empty if there is none. */
provider_set keyring_find(const struct keyring *keyring, const char *name);

/* NULL if the provider has no such variable now. */
const char *keyring_secret(const struct keyring_provider *provider, const char *variable);

/* What one exchange may do with a keyring, and has done. */
struct keyring_access {
    const struct keyring *keyring;
    provider_set bound, used;
    bool secure;
};

/* Whether the provider at `index` may be used; if so it is added to `used`. */
must_check bool keyring_use(struct keyring_access *access, size_t index, struct error *err);
