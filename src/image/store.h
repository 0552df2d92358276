/* Unpacked images, in STATE/images:
 *
 *     HEX/root/        the files
 *     HEX/image.json   the details: {version: 1, digest, created, env, size, files}
 *     references.json  {version: 1, references: {REFERENCE: {digest, stamp}}}
 *     work/            what is being unpacked or removed
 *     lock
 *
 * Images share no layers. The file system must work as an overlay's lower layer, and needs room for
 * the archive too while that is unpacked.
 *
 * Whoever changes any of it holds the lock, and makes the change by one rename. So the node reads
 * without the lock, and never waits. `created` is in seconds, and 0 if the image has no date. */
#pragma once

#include "base/dirs.h"
#include "base/json.h"
#include "image/reference.h"

#define IMAGE_ROOT "root"
#define IMAGE_WORK "work"

/* The node's error for a reference its caller must unpack. The normal form ends the message. */
#define IMAGE_WANTED "image_not_unpacked"
#define IMAGE_WANTED_MESSAGE "this image is not unpacked: "

must_check char *image_store_path(const struct dirs *dirs, const char *name);

/* These give NULL for an image that is not there. */
must_check json_t *image_details(const struct dirs *dirs, const char *digest);
must_check char *image_root(const struct dirs *dirs, const char *digest); /* a real path */

/* The details of what the reference led to when it was last read, unless its file has changed. */
must_check json_t *image_find(const struct dirs *dirs, const struct image_reference *ref);

/* Changes whenever a local image does. Empty for any other, and for one that is absent. */
must_check char *image_stamp(const struct image_reference *ref);

/* The details of each image, with its `references`. */
must_check json_t *image_list(const struct dirs *dirs);

/* Waits for the lock, calling `on_wait` first if it has to, and clears `work` away. */
must_check int image_lock(const struct dirs *dirs, void (*on_wait)(void), struct error *err);

/* These need the lock. image_commit makes an image of `dir`, which holds IMAGE_ROOT. */
must_check bool image_commit(const struct dirs *dirs, const char *dir, json_t *details,
                             struct error *err);
must_check bool image_remember(const struct dirs *dirs, const struct image_reference *ref,
                               const char *stamp, const char *digest, struct error *err);
must_check bool image_remove(const struct dirs *dirs, const char *digest, struct error *err);

/* Always false: state_unusable, about `path` and errno. */
must_check bool image_store_failed(struct error *err, const char *path);

/* The same for image_not_found. */
bool image_not_found(struct error *err, const char *name);
