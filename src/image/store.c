#include "image/store.h"

#include <dirent.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/stat.h>

#include "base/alloc.h"
#include "base/file.h"
#include "base/path.h"
#include "base/wire.h"

#define DETAILS "image.json"
#define REFERENCES "references.json"

enum {
    STORE_VERSION = 1,
    MAX_RECORD = 16 << 20,
};

char *image_store_path(const struct dirs *dirs, const char *name)
{
    return xasprintf("%s/images/%s", dirs->state, name);
}

bool image_store_failed(struct error *err, const char *path)
{
    error_set_errno(err, "state_unusable", "cannot write %s", path);
    return fail_hint(err,
                     "check that it is yours and its disk has room; `cordon image rm` frees some");
}

bool image_not_found(struct error *err, const char *name)
{
    error_set(err, "image_not_found", "no unpacked image is %.900s", name);
    return fail_hint(err, "`cordon image list` lists them, and `cordon image pull` unpacks one");
}

/* What is lost here is made again from the image's source. */
static json_t *read_record(const char *path)
{
    scoped_json json_t *record = json_read_file(path, MAX_RECORD);
    return json_get_integer(record, "version") == STORE_VERSION ? move_ptr(&record) : NULL;
}

static bool write_record(const char *path, json_t *record)
{
    scoped_free char *draft = xasprintf("%s.new", path);
    json_object_set_new(record, "version", json_integer(STORE_VERSION));
    return json_write_file(path, draft, record);
}

static char *path_in_image(const struct dirs *dirs, const char *digest, const char *name)
{
    scoped_free char *dir = image_store_path(dirs, image_digest_hex(digest) ?: "none");
    return path_clean(dir, name);
}

json_t *image_details(const struct dirs *dirs, const char *digest)
{
    scoped_free char *path = path_in_image(dirs, digest, DETAILS);
    scoped_json json_t *details = read_record(path);
    return details && json_member_is(details, "digest", digest) ? move_ptr(&details) : NULL;
}

char *image_root(const struct dirs *dirs, const char *digest)
{
    scoped_free char *path = path_in_image(dirs, digest, IMAGE_ROOT);
    return realpath(path, NULL);
}

static json_t *read_references(const struct dirs *dirs)
{
    scoped_free char *path = image_store_path(dirs, REFERENCES);
    scoped_json json_t *record = read_record(path);
    json_t *references = json_object_get(record, "references");
    return json_is_object(references) ? json_incref(references) : json_object();
}

static bool write_references(const struct dirs *dirs, json_t *references, struct error *err)
{
    scoped_free char *path = image_store_path(dirs, REFERENCES);
    scoped_json json_t *record = json_pack("{s:O}", "references", references);
    return write_record(path, record) || image_store_failed(err, path);
}

/* Blobs are named by their content, so a layout's index stands for all of it. */
char *image_stamp(const struct image_reference *ref)
{
    struct stat st;
    scoped_free char *index = ref->path ? path_join(ref->path, "index.json") : NULL;
    if (!index || (stat(index, &st) < 0 && stat(ref->path, &st) < 0))
        return xstrdup("");
    return xasprintf("%ju %ju %jd %jd.%ld", (uintmax_t)st.st_dev, (uintmax_t)st.st_ino,
                     (intmax_t)st.st_size, (intmax_t)st.st_ctim.tv_sec, st.st_ctim.tv_nsec);
}

json_t *image_find(const struct dirs *dirs, const struct image_reference *ref)
{
    if (ref->source == IMAGE_UNPACKED)
        return image_details(dirs, ref->text);
    scoped_json json_t *references = read_references(dirs);
    scoped_free char *stamp = image_stamp(ref);
    const json_t *known = json_object_get(references, ref->text);
    const char *digest = json_get_string(known, "digest"), *then = json_get_string(known, "stamp");
    return digest && then && strcmp(then, stamp) == 0 ? image_details(dirs, digest) : NULL;
}

static json_t *references_to(json_t *references, const char *digest)
{
    const char *text;
    json_t *known, *found = json_array();
    json_object_foreach (references, text, known)
        if (json_member_is(known, "digest", digest))
            json_array_append_new(found, json_string(text));
    return found;
}

static int is_image(const struct dirent *entry)
{
    return strspn(entry->d_name, "0123456789abcdef") == strlen(entry->d_name);
}

json_t *image_list(const struct dirs *dirs)
{
    struct dirent **entries = NULL;
    scoped_free char *store = image_store_path(dirs, "");
    scoped_json json_t *references = read_references(dirs);
    json_t *images = json_array();
    int count = scandir(store, &entries, is_image, alphasort);
    for (int i = 0; i < count; i++) {
        scoped_free char *digest = xasprintf("sha256:%s", entries[i]->d_name);
        scoped_json json_t *details = image_details(dirs, digest);
        json_object_set_new(details, "references", references_to(references, digest));
        json_array_append(images, details);
        free(entries[i]);
    }
    free(entries);
    return images;
}

static bool clear_work(const struct dirs *dirs, struct error *err)
{
    scoped_free char *work = image_store_path(dirs, IMAGE_WORK);
    return file_remove_tree(work) || image_store_failed(err, work);
}

int image_lock(const struct dirs *dirs, void (*on_wait)(void), struct error *err)
{
    scoped_free char *store = image_store_path(dirs, "");
    scoped_free char *path = image_store_path(dirs, "lock");
    scoped_fd int lock =
        file_make_dirs(store, 0700) ? open(path, O_RDWR | O_CREAT | O_CLOEXEC, 0600) : -1;
    if (lock >= 0 && flock(lock, LOCK_EX | LOCK_NB) < 0 && on_wait)
        on_wait();
    bool held = (lock >= 0 && flock(lock, LOCK_EX) == 0) || image_store_failed(err, path);
    return held && clear_work(dirs, err) ? move_fd(&lock) : -1;
}

/* The files reach the disk first, or a power cut could leave a verified image with empty ones. */
bool image_commit(const struct dirs *dirs, const char *dir, json_t *details, struct error *err)
{
    scoped_free char *record = path_join(dir, DETAILS);
    scoped_free char *place = path_in_image(dirs, json_get_string(details, "digest"), ".");
    scoped_fd int fd = open(dir, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    return (fd >= 0 && write_record(record, details) && syncfs(fd) == 0 &&
            file_remove_tree(place) && rename(dir, place) == 0) ||
           image_store_failed(err, place);
}

bool image_remember(const struct dirs *dirs, const struct image_reference *ref, const char *stamp,
                    const char *digest, struct error *err)
{
    scoped_json json_t *references = read_references(dirs);
    json_object_set_new(references, ref->text,
                        json_pack("{s:s, s:s}", "digest", digest, "stamp", stamp));
    return write_references(dirs, references, err);
}

bool image_remove(const struct dirs *dirs, const char *digest, struct error *err)
{
    scoped_free char *place = path_in_image(dirs, digest, ".");
    scoped_free char *work = image_store_path(dirs, IMAGE_WORK);
    if (rename(place, work) < 0)
        return image_store_failed(err, place);
    scoped_json json_t *references = read_references(dirs);
    scoped_json json_t *outdated = references_to(references, digest);
    for (size_t i = 0; i < json_array_size(outdated); i++)
        json_object_del(references, json_string_value(json_array_get(outdated, i)));
    return clear_work(dirs, err) && write_references(dirs, references, err);
}
