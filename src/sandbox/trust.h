/* What programs inside are given to trust, in a sandbox that has an authority of its own or the
 * operator's extra ones. The supervisor writes the files; init shows them in TRUST_DIR. */
#pragma once

#include "base/strv.h"
#include "policy/policy.h"

#define TRUST_BUNDLE "bundle.pem" /* the host's roots, then the added ones */
#define TRUST_ADDED "added.pem"   /* the operator's, then the sandbox's own */
#define TRUST_KEYSTORE "cacerts"  /* the bundle, for Java */

/* A recipe is all that the files depend on besides the host's roots: this mark if the sandbox has
 * an authority, and then the operator's certificates as PEM. */
#define TRUST_WITH_AUTHORITY "+"

/* NULL if there is nothing to add. `extra_roots` may be NULL. */
must_check char *trust_recipe(bool with_authority, const char *extra_roots);

bool trust_sets_variable(const char *name);

/* Appends the variables that lead programs to the files. */
void trust_add_variables(struct strv *env);

/* The same for a sandbox whose authority only stands by for a later revision. */
void trust_add_standby_variables(struct strv *env);
