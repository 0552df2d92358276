/* An export: a header, a sandbox's receipts, its audit events and a signed trailer, each a line of
 * JSON (docs/audit.md). The node's own records are checked as one too. No I/O. */
#pragma once

#include "record/receipt.h"

#define EXPORT_FORMAT "cordon-receipts"
#define EXPORT_TRAILER "end_of_export"
#define SIGNED_EXPORT "cordon export 1"

enum {
    EXPORT_VERSION = 1,
    EXPORT_MAX_LINE = 64 << 20, /* a receipt holds a command */
};

/* Adds whole lines to what the trailer signs. White space around each does not count. */
void export_hash_lines(struct hasher *hasher, struct cursor lines);

/* Appends the last line: the signature, or why there is none. */
void export_put_trailer(struct buf *out, const struct hasher *hasher,
                        const struct hash *private_key);
void export_put_failure(struct buf *out, const struct error *why);

/* What the reader knows without the export. */
struct expectation {
    const char *sandbox; /* or NULL */
    enum {
        SIGNER_UNKNOWN,
        SIGNER_THIS_NODE,
        SIGNER_GIVEN,
    } signer;
    struct hash key;
};

struct export_check;

must_check struct export_check *export_check_new(const struct expectation *expected);
void export_check_free(struct export_check *check);

/* Takes the bytes in any pieces. These fail only for what is no export at all; a fault in one is a
 * finding in the report. */
must_check bool export_check_feed(struct export_check *check, struct cursor bytes,
                                  struct error *err);
must_check json_t *export_check_finish(struct export_check *check, struct error *err);
