/* A provider's secrets, as people supply them. */
#pragma once

#include "base/json.h"

/* Sets the `value` of each of `secrets`, [{variables, optional}], that `text` has. For one secret
 * the text is that secret; for several it is lines of NAME=VALUE, as a shell would take them. White
 * space around a secret is dropped. Fails with secret_invalid, and quotes nothing of the text. */
must_check bool secrets_read(json_t *secrets, struct cursor text, struct error *err);
