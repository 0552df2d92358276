/* The one place where a request, the policy files and this machine become an effective policy. */
#pragma once

#include "base/dirs.h"
#include "policy/policy.h"

struct compiled {
    struct buf bytes;         /* canonical JSON */
    json_t *document;         /* the same, as a tree */
    struct policy *policy;    /* and loaded */
    struct strv notices;      /* for the person, a line each */
    struct strv env;          /* NAME=VALUE that a granted toolchain needs, such as RUSTUP_HOME */
    struct strv policy_files; /* those given with --policy that the workload could write */
    char *gitconfig; /* the user's Git identity, as a ~/.gitconfig; NULL if there is none */

    /* Either may be NULL. */
    json_t *home_files; /* {PATH: TEXT}: more files that the home starts with */
    json_t *providers;  /* {NAME: {binding, secrets: [{variable, placeholder}]}} */

    json_t *obstacle; /* an error, if a launch would be in vain; may be NULL */

    json_t *inputs;  /* what it takes to compile it again, with no secret: see compiler/revise.h */
    json_t *changes; /* of a revision: {"widens": [TEXT], "narrows": [TEXT], "relaunch"} */
};

/* Gives the advert (see compiler/placement.h) of any driver but the native one, and keeps it. */
struct adverts {
    const json_t *(*find)(void *owner, const char *driver, struct error *err);
    void *owner;
};

/* `request` is a launch request (docs/api.md), not yet checked. `providers` is the node's. */
must_check bool compile_request(const json_t *request, const struct adverts *adverts,
                                const struct dirs *dirs, const json_t *providers,
                                struct compiled *ret, struct error *err);
void compiled_free(struct compiled *compiled);

/* Refuses a provider that is unknown or disabled. */
must_check bool provider_is_usable(const json_t *providers, const char *name, struct error *err);

/* What decides where a provider's secret may go, to compare with json_equal. */
must_check json_t *provider_binding(const json_t *provider);
