/* How people name an image. docs/sandboxes.md lists the forms. */
#pragma once

#include "base/error.h"

enum {
    IMAGE_MAX_REFERENCE = 900, /* bytes, so that one fits in an error's message */
};

enum image_source {
    IMAGE_LOCAL,    /* a layout or an archive */
    IMAGE_REGISTRY, /* for skopeo */
    IMAGE_UNPACKED, /* by its digest */
};

struct image_reference {
    enum image_source source;
    char *text;       /* the normal form, which means the same in any directory */
    char *path, *tag; /* of a local one; `tag` may be NULL */
};

#define scoped_reference scoped(image_reference_free)

/* `base` and `home` are what `./` and `~/` mean. Looks at no disk. */
must_check bool image_reference_parse(const char *text, const char *base, const char *home,
                                      struct image_reference *ret, struct error *err);
void image_reference_free(struct image_reference *reference);

/* The hex of a well-formed SHA-256 digest, or NULL. `digest` may be NULL. */
const char *image_digest_hex(const char *digest);
