/* From an image's indexes, manifest and configuration to what has to be unpacked. */
#pragma once

#include "base/json.h"

enum source_form {
    FORM_LAYOUT, /* an OCI layout, or what `docker save` wrote before it used those */
    FORM_SKOPEO, /* skopeo's `dir:`, the one form in which it leaves any manifest as it came */
};

/* Checks each document against its digest, and chooses by `tag`, which may be NULL, and by this
 * machine's platform. Gives {digest, created, env, layers: [{file, digest, size, diff_id}]}, where
 * a layer has no digest or size if the form has no manifest. */
must_check json_t *manifest_read(int dir, enum source_form form, const char *tag,
                                 struct error *err);

/* Opens a regular file of the source. */
must_check int manifest_open_file(int dir, const char *name, struct error *err);
