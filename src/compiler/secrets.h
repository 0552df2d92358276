/* A provider's secrets, as people supply them. */
#pragma once

#include "base/json.h"

/* Sets the `value` of each of `secrets`, [{variables, optional}], that `text` has. The text is
 * lines of NAME=VALUE, as a shell would take them, or for one secret just that secret. White
 * space around a secret is dropped. Fails with secret_invalid, and quotes nothing of the text. */
must_check bool secrets_read(json_t *secrets, struct cursor text, struct error *err);
