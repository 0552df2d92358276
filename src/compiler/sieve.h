/* Keeping only some top-level keys of a file of settings. `keep` is a list of them. What is kept is
 * appended to `out`, and the other keys to `dropped`. False if the text is malformed. */
#pragma once

#include "base/strv.h"
#include "policy/tree.h"

must_check bool sieve_json(const char *text, const struct tree *keep, struct buf *out,
                           struct strv *dropped);

/* Keeps pairs and whole tables, by their key up to its first dot. It finds where each ends, and
 * leaves the checking of values to the program that reads them. */
must_check bool sieve_toml(const char *text, const struct tree *keep, struct buf *out,
                           struct strv *dropped);
