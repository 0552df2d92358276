/* What the node delivers to a sandbox that listens for callers from outside. */
#pragma once

#include "identity/verify.h"
#include "supervisor/supervisor.h"

/* NULL until the first delivery, and the same one ever after. */
struct verifier *identity_verifier(struct supervisor *sup);
