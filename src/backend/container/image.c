#include "backend/container/image.h"

#include <archive.h>
#include <archive_entry.h>
#include <fcntl.h>
#include <sys/file.h>

#include "base/alloc.h"
#include "base/file.h"
#include "base/host.h"
#include "base/path.h"
#include "base/text.h"
#include "policy/policy.h"

#define REPOSITORY "localhost/cordon-outpost"

enum {
    MAX_PROGRAM = 256 << 20,
};

static la_ssize_t collect(struct archive *archive, void *layer, const void *data, size_t len)
{
    buf_add(layer, data, len);
    return (la_ssize_t)len;
}

/* With no time and no owner, so that the same programs always make the same layer. */
static bool pack_program(struct archive *archive, const char *programs, const char *name,
                         struct error *err)
{
    scoped_free char *path = path_join(programs, name);
    scoped_buf struct buf content = { 0 };
    if (!file_read(AT_FDCWD, path, MAX_PROGRAM, &content)) {
        error_set_errno(err, "driver_unavailable", "cannot read %s", path);
        return fail_hint(err, "keep Cordon's programs together, in one directory");
    }
    struct archive_entry *entry = archive_entry_new();
    archive_entry_set_pathname(entry, name);
    archive_entry_set_mode(entry, AE_IFREG | 0755);
    archive_entry_set_size(entry, (la_int64_t)content.len);
    bool packed = archive_write_header(archive, entry) == ARCHIVE_OK &&
                  archive_write_data(archive, content.data, content.len) == (la_ssize_t)content.len;
    archive_entry_free(entry);
    return packed || fail(err, "driver_failed", "cannot pack %s", path);
}

static bool pack(const char *programs, struct buf *layer, struct error *err)
{
    struct archive *archive = archive_write_new();
    archive_write_set_format_ustar(archive);
    archive_write_open(archive, layer, NULL, collect, NULL);
    bool packed = pack_program(archive, programs, "cordon-init", err) &&
                  pack_program(archive, programs, path_name(IMAGE_OUTPOST), err);
    archive_write_free(archive);
    return packed;
}

/* A tag can be moved, so it is only a way to find the image. What counts is its one layer. */
static char *find(const struct engine *engine, const char *tag, const char *layer_digest,
                  struct error *err)
{
    scoped_buf struct buf text = { 0 };
    struct engine_call call = {
        "find Cordon's image", ARGS("image", "inspect", "--format={{.Id}} {{.RootFS.Layers}}", tag),
        .ret_text = &text
    };
    if (!engine_run(engine, &call, err))
        return NULL;
    scoped_free char *expected = xasprintf("[%s]", layer_digest);
    struct cursor layers = cursor_trimmed(buf_view(&text)), id;
    cursor_take(&layers, "sha256:"); /* Docker says so, and Podman does not */
    if (cursor_until(&layers, ' ', &id) && cursor_is(layers, expected))
        return xasprintf("sha256:%.*s", (int)id.len, id.data);
    error_set(err, "driver_failed", "the image %s does not hold just Cordon's programs", tag);
    error_set_hint(err, "remove it with `%s rmi`", engine_name(engine));
    return NULL;
}

static bool import(const struct engine *engine, const char *tag, const struct buf *layer,
                   struct error *err)
{
    scoped_fd int input = host_scratch_file("layer");
    if (input < 0 || !file_write_fd(input, layer->data, layer->len) ||
        lseek(input, 0, SEEK_SET) < 0)
        return fail_errno(err, "driver_failed", "cannot hold Cordon's image in memory");
    struct engine_call call = { "import Cordon's image", ARGS("import", "-", tag), &input };
    return engine_run(engine, &call, err);
}

char *image_provide(const struct engine *engine, const char *programs, const char *directory,
                    struct error *err)
{
    scoped_buf struct buf layer = { 0 };
    if (!pack(programs, &layer, err))
        return NULL;
    char digest[DIGEST_SIZE];
    policy_digest(buf_view(&layer), digest);
    scoped_free char *tag = xasprintf(REPOSITORY ":%s", text_after(digest, "sha256:"));
    char *id = find(engine, tag, digest, err);
    if (id)
        return id;

    /* Of launches that come at once, the first imports it. */
    scoped_fd int lock = open(directory, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (flock(lock, LOCK_EX | LOCK_NB) < 0 && flock(lock, LOCK_EX) == 0)
        id = find(engine, tag, digest, err);
    return id || !import(engine, tag, &layer, err) ? id : find(engine, tag, digest, err);
}
