/* Two readers in a row: one that only decompresses, and one for the tar. The bytes between them are
 * what a layer's DiffID is taken over. */
#define OPENSSL_SUPPRESS_DEPRECATED /* the EVP route would read its settings, which are out of     \
                                       reach */

#include "unpack/stream.h"

#include <openssl/sha.h>
#include <stdarg.h>
#include <stdio.h>

#include "base/alloc.h"
#include "base/text.h"

enum {
    BLOCK = 128 << 10,
};

struct stream {
    int fd;
    struct tally *tally;
    struct archive *raw, *tar;
    bool compressed, empty, broken;
    SHA256_CTX file_sum, tar_sum;
    char file_block[BLOCK], tar_block[BLOCK];
};

static la_ssize_t read_file(struct archive *reader, void *owner, const void **ret)
{
    struct stream *stream = owner;
    ssize_t len = read(stream->fd, stream->file_block, BLOCK);
    if (len < 0) {
        archive_set_error(reader, errno, "%s", strerror(errno));
        return -1;
    }
    SHA256_Update(&stream->file_sum, stream->file_block, (size_t)len);
    stream->tally->read += (uint64_t)len;
    *ret = stream->file_block;
    return len;
}

static la_ssize_t read_tar(struct archive *reader, void *owner, const void **ret)
{
    struct stream *stream = owner;
    la_ssize_t len = stream->broken  ? -1
                     : stream->empty ? 0
                                     : archive_read_data(stream->raw, stream->tar_block, BLOCK);
    stream->tally->expanded += len > 0 ? (uint64_t)len : 0;
    if (len < 0 || stream->tally->expanded > UNPACK_MAX_BYTES) {
        stream->broken = true;
        archive_set_error(reader, EIO, "%s",
                          archive_error_string(stream->raw) ?: "it is too large");
        return -1;
    }
    if (stream->compressed)
        SHA256_Update(&stream->tar_sum, stream->tar_block, (size_t)len);
    *ret = stream->tar_block;
    return len;
}

struct stream *stream_open(int fd, struct tally *tally)
{
    struct stream *stream = xnew(struct stream);
    stream->fd = fd;
    stream->tally = tally;
    stream->raw = archive_read_new();
    stream->tar = archive_read_new();
    if (!stream->raw || !stream->tar)
        abort();
    SHA256_Init(&stream->file_sum);
    SHA256_Init(&stream->tar_sum);

    struct archive_entry *entry;
    archive_read_support_filter_gzip(stream->raw);
    archive_read_support_filter_zstd(stream->raw);
    archive_read_support_filter_xz(stream->raw);
    archive_read_support_format_raw(stream->raw);
    archive_read_support_format_empty(stream->raw);
    int status = archive_read_open(stream->raw, stream, NULL, read_file, NULL)
                     ?: archive_read_next_header(stream->raw, &entry);
    stream->empty = status == ARCHIVE_EOF;
    stream->broken = status < 0;
    stream->compressed = archive_filter_count(stream->raw) > 1;

    archive_read_support_format_tar(stream->tar);
    archive_read_support_format_empty(stream->tar);
    archive_read_open(stream->tar, stream, NULL, read_tar, NULL);
    return stream;
}

void stream_free(struct stream **stream)
{
    archive_read_free((*stream)->tar);
    archive_read_free((*stream)->raw);
    free(*stream);
}

struct archive *stream_tar(struct stream *stream)
{
    return stream->tar;
}

static void spell(SHA256_CTX sum, char ret[static DIGEST_SIZE])
{
    uint8_t bytes[SHA256_DIGEST_LENGTH];
    SHA256_Final(bytes, &sum);
    text_hex(stpcpy(ret, "sha256:"), bytes, sizeof bytes);
}

void stream_finish(struct stream *stream, char ret_file[static DIGEST_SIZE],
                   char ret_tar[static DIGEST_SIZE])
{
    const void *block;
    while (read_tar(stream->tar, stream, &block) > 0)
        continue;
    while (stream->tally->read <= UNPACK_MAX_BYTES && read_file(stream->raw, stream, &block) > 0)
        continue;
    spell(stream->file_sum, ret_file);
    spell(stream->compressed ? stream->tar_sum : stream->file_sum, ret_tar);
    if (stream->broken)
        ret_tar[0] = '\0';
}

bool unpack_invalid(struct error *err, const char *format, ...)
{
    char why[sizeof err->message];
    va_list args;
    va_start(args, format);
    vsnprintf(why, sizeof why, format, args);
    va_end(args);
    error_set(err, "image_invalid", "cannot unpack the image: %s", why);
    return fail_hint(err,
                     "name an OCI layout, or an OCI or `docker save` archive; or build it again");
}

bool unpack_too_large(struct error *err, uint64_t limit, const char *unit)
{
    error_set(err, "image_too_large", "the image has more than %ju %s", (uintmax_t)limit, unit);
    return fail_hint(err, "use a smaller one, and share large data with read_only");
}

bool unpack_corrupt(struct error *err, const char *name, const char *digest)
{
    error_set(err, "image_corrupt", "the image's %.200s does not match its digest, %.80s", name,
              digest);
    return fail_hint(err, "it was damaged or changed: fetch or build the image again");
}
