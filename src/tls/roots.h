/* The authorities that this host trusts, and those that its operator adds. */
#pragma once

#include "base/buf.h"
#include "base/cursor.h"
#include "base/error.h"

enum {
    ROOTS_MAX_BYTES = 4 << 20,
};

/* Where distributions keep them: as one file each (NULL ends the list), and as OpenSSL's
 * directories of links named by hash. */
extern const char *const roots_bundles[];
#define ROOTS_DIRECTORIES "/etc/ssl/certs:/etc/pki/ca-trust/extracted/pem/directory-hash"

/* Appends the first bundle that can be read. A host may have none. */
void roots_read_host(struct buf *out);

/* Checks what a person saved as `file`, in PEM or DER, and appends as clean PEM each certificate
 * that is not in `known`, which is PEM too. Nothing else of the file is kept. The error is
 * ca_invalid. */
must_check bool roots_import(const char *file, struct cursor content, struct cursor known,
                             struct buf *out, struct error *err);

/* Appends a Java keystore, with the usual password, that trusts each certificate in `pem`. */
must_check bool roots_to_keystore(struct cursor pem, struct buf *out);
