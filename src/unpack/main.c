/* cordon-image REFERENCE [refresh]: unpacks an image into the store, and answers with its details.
 * `cordon` runs it, so that it has the caller's terminal, proxies and logins, and the node goes on.
 *
 * This process reads none of the image. One confined child opens an archive, a second reads the
 * manifests, and a third applies the layers, so that no layer has a say in the image's digest. */
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/stat.h>

#include "base/alloc.h"
#include "base/file.h"
#include "base/path.h"
#include "image/answer.h"
#include "image/skopeo.h"
#include "image/store.h"
#include "unpack/changeset.h"
#include "unpack/confined.h"
#include "unpack/manifest.h"
#include "unpack/mount_points.h"

struct pull {
    struct dirs dirs;
    struct image_reference ref;
    char *work;
    const char *source; /* the directory with the blobs */
    char *copy;         /* that, if it had to be made */
    int archive, source_fd, target_fd;
    json_t *plan;
};

static void pull_free(struct pull *pull)
{
    dirs_free(&pull->dirs);
    image_reference_free(&pull->ref);
    free(pull->work);
    free(pull->copy);
    close_fd(&pull->archive);
    close_fd(&pull->source_fd);
    close_fd(&pull->target_fd);
    json_decref(pull->plan);
}

/* In the children */

static uint64_t size_of(int fd)
{
    struct stat st;
    return fstat(fd, &st) == 0 ? (uint64_t)st.st_size : 0;
}

static json_t *open_archive(const void *context, struct tally *tally, struct error *err)
{
    const struct pull *pull = context;
    tally->to_read = size_of(pull->archive);
    scoped(stream_free) struct stream *stream = stream_open(pull->archive, tally);
    return changeset_apply(stream_tar(stream), pull->target_fd, tally, err) ? json_object() : NULL;
}

static json_t *read_manifests(const void *context, struct tally *tally, struct error *err)
{
    const struct pull *pull = context;
    enum source_form form = pull->ref.source == IMAGE_REGISTRY ? FORM_SKOPEO : FORM_LAYOUT;
    return manifest_read(pull->source_fd, form, pull->ref.tag, err);
}

/* What is hashed is what was applied, so the file cannot change in between. Damage is named as
 * that, and not as whatever it made of the tar. */
static bool apply_layer(const struct pull *pull, const json_t *layer, struct tally *tally,
                        struct error *err)
{
    const char *name = json_get_string(layer, "file") ?: "";
    const char *digest = json_get_string(layer, "digest");
    const char *diff_id = json_get_string(layer, "diff_id") ?: "none";
    scoped_fd int fd = manifest_open_file(pull->source_fd, name, err);
    if (fd < 0)
        return false;
    if (digest && size_of(fd) != (uint64_t)json_get_integer(layer, "size"))
        return unpack_corrupt(err, name, digest);

    char of_file[DIGEST_SIZE], of_tar[DIGEST_SIZE];
    scoped(stream_free) struct stream *stream = stream_open(fd, tally);
    bool applied = changeset_apply(stream_tar(stream), pull->target_fd, tally, err);
    stream_finish(stream, of_file, of_tar);
    if (tally->expanded > UNPACK_MAX_BYTES || tally->read > UNPACK_MAX_BYTES)
        return unpack_too_large(err, UNPACK_MAX_BYTES >> 30, "GiB");
    if (digest && strcmp(digest, of_file) != 0)
        return unpack_corrupt(err, name, digest);
    return of_tar[0] && strcmp(diff_id, of_tar) == 0 ? applied : unpack_corrupt(err, name, diff_id);
}

static json_t *apply_layers(const void *context, struct tally *tally, struct error *err)
{
    const struct pull *pull = context;
    const json_t *layers = json_object_get(pull->plan, "layers"), *layer;
    size_t i;
    json_array_foreach (layers, i, layer) {
        scoped_fd int fd =
            manifest_open_file(pull->source_fd, json_get_string(layer, "file") ?: "", err);
        if (fd < 0)
            return NULL;
        tally->to_read += size_of(fd);
    }
    json_array_foreach (layers, i, layer)
        if (!apply_layer(pull, layer, tally, err))
            return NULL;
    if (!mount_points_clear(pull->target_fd, err))
        return NULL;
    return json_pack("{s:I, s:I}", "size", (json_int_t)tally->size, "files",
                     (json_int_t)tally->files);
}

/* In this process */

static bool make_target(struct pull *pull, const char *path, struct error *err)
{
    close_fd(&pull->target_fd);
    pull->target_fd = file_make_dirs(path, 0755) ? open(path, O_PATH | O_CLOEXEC) : -1;
    return pull->target_fd >= 0 || image_store_failed(err, path);
}

static bool unreadable(const char *path, struct error *err)
{
    error_set_errno(err, "image_unreadable", "cannot read the image %s", path);
    return fail_hint(err, "name a layout's directory, or an archive");
}

static bool copy_source(struct pull *pull, struct error *err)
{
    pull->source = pull->copy = path_join(pull->work, "source");
    if (!make_target(pull, pull->copy, err))
        return false;
    if (pull->ref.source == IMAGE_REGISTRY)
        return skopeo_fetch(pull->ref.text, pull->copy, UNPACK_MAX_BYTES, err);
    struct confined job = { "reading the archive", NULL, pull->copy, open_archive, pull };
    scoped_json json_t *done = confined_run(&job, err);
    return done != NULL;
}

static bool open_source(struct pull *pull, struct error *err)
{
    struct stat st = { 0 };
    pull->source = pull->ref.path;
    if (pull->ref.path) {
        pull->archive = open(pull->ref.path, O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
        if (pull->archive < 0 || fstat(pull->archive, &st) < 0)
            return unreadable(pull->ref.path, err);
        if (!S_ISDIR(st.st_mode) && !S_ISREG(st.st_mode))
            return unpack_invalid(err, "%s is neither a file nor a directory", pull->ref.path);
    }
    if (!S_ISDIR(st.st_mode) && !copy_source(pull, err))
        return false;
    close_fd(&pull->archive);
    pull->source_fd = open(pull->source, O_PATH | O_CLOEXEC);
    return pull->source_fd >= 0 || unreadable(pull->source, err);
}

static json_t *unpack(struct pull *pull, struct error *err)
{
    scoped_free char *dir = path_join(pull->work, "image");
    scoped_free char *root = path_join(dir, IMAGE_ROOT);
    struct confined job = { "unpacking the image", pull->source, root, apply_layers, pull };
    scoped_json json_t *tally = make_target(pull, root, err) ? confined_run(&job, err) : NULL;
    if (!tally)
        return NULL;
    scoped_json json_t *details = json_copy(pull->plan);
    json_object_del(details, "layers");
    json_object_set_new(details, "size", json_integer(json_get_integer(tally, "size")));
    json_object_set_new(details, "files", json_integer(json_get_integer(tally, "files")));
    if (pull->copy)
        (void)!file_remove_tree(pull->copy); /* before it is written back for nothing */
    return image_commit(&pull->dirs, dir, details, err) ? move_ptr(&details) : NULL;
}

static json_t *fetch(struct pull *pull, struct error *err)
{
    scoped_free char *stamp = image_stamp(&pull->ref);
    if (!open_source(pull, err))
        return NULL;
    struct confined job = { "reading the image", pull->source, NULL, read_manifests, pull };
    pull->plan = confined_run(&job, err);
    if (!pull->plan)
        return NULL;
    const char *digest = json_get_string(pull->plan, "digest") ?: "";
    scoped_json json_t *details = image_details(&pull->dirs, digest) ?: unpack(pull, err);
    return details && image_remember(&pull->dirs, &pull->ref, stamp, digest, err)
               ? move_ptr(&details)
               : NULL;
}

static void say_waiting(void)
{
    if (isatty(STDERR_FILENO))
        fputs("cordon: waiting for another run to unpack its image\n", stderr);
}

static json_t *serve(const char *reference, bool refresh, struct error *err)
{
    scoped(pull_free) struct pull pull = { .archive = -1, .source_fd = -1, .target_fd = -1 };
    if (!dirs_find(&pull.dirs, err) || !image_reference_parse(reference, "/", "/", &pull.ref, err))
        return NULL;
    scoped_fd int lock = image_lock(&pull.dirs, say_waiting, err);
    if (lock < 0)
        return NULL;
    bool by_digest = pull.ref.source == IMAGE_UNPACKED;
    json_t *details = refresh && !by_digest ? NULL : image_find(&pull.dirs, &pull.ref);
    if (!details && by_digest) {
        image_not_found(err, reference);
    } else if (!details) {
        pull.work = image_store_path(&pull.dirs, IMAGE_WORK);
        details = fetch(&pull, err);
        (void)!file_remove_tree(pull.work); /* or the next holder of the lock does */
    }
    return details;
}

int main(int argc, char **argv)
{
    if (argc < 2 || fcntl(IMAGE_ANSWER_FD, F_SETFD, FD_CLOEXEC) < 0) {
        fputs("cordon-image is Cordon's helper; use `cordon image pull`\n", stderr);
        return EXIT_FAILURE;
    }
    struct error err;
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    signal(SIGXFSZ, SIG_IGN);
    umask(S_IWGRP | S_IWOTH);
    scoped_json json_t *details = serve(argv[1], argc > 2, &err);
    return image_answer(details, &err);
}
