/* A tar file, compressed or not, that is hashed as it is read. */
#pragma once

#include <archive.h>

#include "base/error.h"
#include "policy/policy.h"

/* What one image may come to, over all its layers and before whiteouts. */
#define UNPACK_MAX_BYTES (32ULL << 30)
enum {
    UNPACK_MAX_FILES = 2000000,
    UNPACK_MAX_LAYERS = 256,
    UNPACK_MAX_DEPTH = 128,
    UNPACK_MAX_DOCUMENT = 4 << 20,
};

struct tally {
    uint64_t read, to_read; /* bytes of the source, for the progress bar */
    uint64_t expanded;      /* bytes of tar */
    uint64_t size, files;   /* what was written */
};

struct stream;

/* Borrows `fd`. */
must_check struct stream *stream_open(int fd, struct tally *tally);
void stream_free(struct stream **stream);

/* If the file is no tar, reading from this says so. */
struct archive *stream_tar(struct stream *stream);

/* Reads what is left. Gives the digests of the file, and of the tar in it; the second is empty if
 * that could not be read to its end. */
void stream_finish(struct stream *stream, char ret_file[static DIGEST_SIZE],
                   char ret_tar[static DIGEST_SIZE]);

/* Each is always false, with that error. */
printf_like(2) bool unpack_invalid(struct error *err, const char *format, ...);
bool unpack_too_large(struct error *err, uint64_t limit, const char *unit);
bool unpack_corrupt(struct error *err, const char *name, const char *digest);
