/* Which cordon.yaml files a person has read. Trust is for one content at one place, and is kept in
 * STATE/trusted/, where no workload reaches: a file for each place, {"version": 1, "file",
 * "digest"}.
 */
#pragma once

#include "base/dirs.h"
#include "policy/policy.h"

enum trust_state {
    TRUST_NONE, /* also if the record is damaged, or of a later format */
    TRUST_LAPSED,
    TRUST_HOLDS,
};

/* `path` is the file's name in a real directory. */
enum trust_state trust_check(const struct dirs *dirs, const char *path, struct cursor text);
must_check bool trust_store(const struct dirs *dirs, const char *path, struct cursor text,
                            struct error *err);

/* `cordon policy trust`. `request` is a launch request with an optional "file" and "revoke". Gives
 * {"file", "trusted", "changed", "digest"?, "widens"?, "narrows"?}. */
must_check json_t *trust_project(const json_t *request, const struct dirs *dirs,
                                 const json_t *providers, struct error *err);
