#include "unpack/manifest.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <time.h>

#include "base/alloc.h"
#include "base/file.h"
#include "base/text.h"
#include "base/wire.h"
#include "image/reference.h"
#include "image/root.h"
#include "unpack/stream.h"

/* As Go spells them, with the variant that every such machine runs. */
#if defined(__x86_64__)
#define ARCHITECTURE "amd64"
#define VARIANT "v1"
#elif defined(__aarch64__)
#define ARCHITECTURE "arm64"
#define VARIANT "v8"
#else
#error "name this architecture as the OCI image specification does"
#endif

enum {
    MAX_NESTING = 8, /* indexes */
    MAX_ENV = 128 << 10,
    FIRST_DATE = 946684800, /* 2000: reproducible builds write 1970 or 1980 for no date */
};

static const char *const index_types[] = {
    "application/vnd.oci.image.index.v1+json",
    "application/vnd.docker.distribution.manifest.list.v2+json",
};
static const char *const manifest_types[] = {
    "application/vnd.oci.image.manifest.v1+json",
    "application/vnd.docker.distribution.manifest.v2+json",
};

struct reader {
    int dir;
    const char *blobs; /* what comes before a blob's hex */
    json_t *plan;
    struct error *err;
};

int manifest_open_file(int dir, const char *name, struct error *err)
{
    struct stat st;
    scoped_fd int fd = image_open(dir, name, O_RDONLY | O_NONBLOCK | O_NOCTTY);
    if (fd >= 0 && fstat(fd, &st) == 0 && S_ISREG(st.st_mode))
        return move_fd(&fd);
    unpack_invalid(err, "%.300s: %s", name, fd < 0 ? strerror(errno) : "not a regular file");
    return -1;
}

/* `descriptor` may be NULL. */
static json_t *read_document(const struct reader *r, const char *name, const json_t *descriptor,
                             char ret_digest[static DIGEST_SIZE])
{
    scoped_buf struct buf text = { 0 };
    scoped_fd int fd = manifest_open_file(r->dir, name, r->err);
    if (fd < 0)
        return NULL;
    if (!file_read_fd(fd, UNPACK_MAX_DOCUMENT, &text)) {
        unpack_invalid(r->err, "%.300s: %s", name, strerror(errno));
        return NULL;
    }
    policy_digest(buf_view(&text), ret_digest);
    const char *wanted = json_get_string(descriptor, "digest");
    if (wanted && (strcmp(wanted, ret_digest) != 0 ||
                   json_get_integer(descriptor, "size") != (json_int_t)text.len)) {
        unpack_corrupt(r->err, name, wanted);
        return NULL;
    }
    struct error why;
    json_t *document = json_parse(buf_view(&text), &why);
    if (!document)
        unpack_invalid(r->err, "%.300s: %s", name, why.message);
    return document;
}

static char *blob_name(const struct reader *r, const json_t *descriptor)
{
    const char *digest = json_get_string(descriptor, "digest"), *hex = image_digest_hex(digest);
    if (hex)
        return xasprintf("%s%s", r->blobs, hex);
    unpack_invalid(r->err, "`%.200s` is not a SHA-256 digest", digest ?: "");
    return NULL;
}

static json_t *read_blob(const struct reader *r, const json_t *descriptor,
                         char ret_digest[static DIGEST_SIZE])
{
    scoped_free char *name = blob_name(r, descriptor);
    return name ? read_document(r, name, descriptor, ret_digest) : NULL;
}

static bool runs_here(const json_t *platform)
{
    return json_member_is(platform, "os", "linux") &&
           json_member_is(platform, "architecture", ARCHITECTURE);
}

static bool wrong_platform(struct error *err)
{
    error_set(err, "image_platform", "the image has nothing for linux/" ARCHITECTURE);
    return fail_hint(err, "build or fetch it for that platform");
}

/* The configuration */

/* RFC 3339; 0 for anything else. */
static json_int_t read_date(const char *text)
{
    struct tm date = { 0 }, zone = { 0 };
    const char *rest = text ? strptime(text, "%Y-%m-%dT%H:%M:%S", &date) : NULL;
    if (rest && *rest == '.')
        rest += 1 + strspn(rest + 1, "0123456789");
    rest = rest ? strptime(rest, "%z", &zone) : NULL;
    time_t seconds = rest && !*rest ? timegm(&date) - zone.tm_gmtoff : 0;
    return seconds >= FIRST_DATE ? seconds : 0;
}

static bool take_env(const struct reader *r, const json_t *variables)
{
    size_t i, size = 0;
    json_t *variable, *env = json_array();
    json_object_set_new(r->plan, "env", env);
    json_array_foreach (variables, i, variable) {
        const char *text = json_string_value(variable) ?: "";
        if (text[0] == '=' || !strchr(text, '='))
            return unpack_invalid(r->err, "`%.200s` in its Env is not NAME=VALUE", text);
        size += strlen(text);
        json_array_append(env, variable);
    }
    return size <= MAX_ENV || unpack_too_large(r->err, MAX_ENV >> 10, "KiB of Env");
}

/* The plan has its layers by now. */
static bool take_config(const struct reader *r, const json_t *config)
{
    const json_t *rootfs = json_object_get(config, "rootfs");
    json_t *layers = json_object_get(r->plan, "layers"), *ids = json_object_get(rootfs, "diff_ids");
    if (!json_member_is(rootfs, "type", "layers") ||
        json_array_size(ids) != json_array_size(layers))
        return unpack_invalid(r->err, "its configuration does not list its layers");
    if (!runs_here(config))
        return wrong_platform(r->err);
    if (json_array_size(layers) > UNPACK_MAX_LAYERS)
        return unpack_too_large(r->err, UNPACK_MAX_LAYERS, "layers");
    for (size_t i = 0; i < json_array_size(layers); i++)
        json_object_set(json_array_get(layers, i), "diff_id", json_array_get(ids, i));
    json_object_set_new(r->plan, "created",
                        json_integer(read_date(json_get_string(config, "created"))));
    return take_env(r, json_object_get(json_object_get(config, "config"), "Env"));
}

/* Manifests and indexes */

static bool take_manifest(const struct reader *r, const json_t *manifest, const char *digest)
{
    if (json_get_integer(manifest, "schemaVersion") != 2)
        return unpack_invalid(r->err, "its manifest is not of schema version 2");
    size_t i;
    const json_t *layer;
    json_array_foreach (json_object_get(manifest, "layers"), i, layer) {
        scoped_free char *name = blob_name(r, layer);
        if (!name)
            return false;
        json_array_append_new(json_object_get(r->plan, "layers"),
                              json_pack("{s:s, s:s, s:I}", "file", name, "digest",
                                        json_get_string(layer, "digest"), "size",
                                        json_get_integer(layer, "size")));
    }
    char unused[DIGEST_SIZE];
    json_object_set_new(r->plan, "digest", json_string(digest));
    scoped_json json_t *config = read_blob(r, json_object_get(manifest, "config"), unused);
    return config && take_config(r, config);
}

static bool has_type(const json_t *descriptor, const char *const types[static 2])
{
    return json_member_is(descriptor, "mediaType", types[0]) ||
           json_member_is(descriptor, "mediaType", types[1]);
}

/* What an index has beside images, such as signatures, is of another type or for no platform. */
static bool suits(const json_t *descriptor)
{
    const json_t *platform = json_object_get(descriptor, "platform");
    const char *variant = json_get_string(platform, "variant");
    return (has_type(descriptor, index_types) || has_type(descriptor, manifest_types)) &&
           !json_object_get(descriptor, "artifactType") &&
           (!json_is_object(platform) ||
            (runs_here(platform) && (!variant || !variant[0] || strcmp(variant, VARIANT) == 0)));
}

/* The first that suits is the one to use (image-index.md). */
static bool take_first(const struct reader *r, const json_t *descriptors, unsigned depth)
{
    size_t i;
    const json_t *descriptor;
    if (depth > MAX_NESTING)
        return unpack_too_large(r->err, MAX_NESTING, "indexes, one within another");
    json_array_foreach (descriptors, i, descriptor) {
        if (!suits(descriptor))
            continue;
        char digest[DIGEST_SIZE];
        scoped_json json_t *document = read_blob(r, descriptor, digest);
        if (document && has_type(descriptor, index_types))
            return take_first(r, json_object_get(document, "manifests"), depth + 1);
        return document && take_manifest(r, document, digest);
    }
    return wrong_platform(r->err);
}

/* Choosing by name */

static json_t *names_in_index(const json_t *descriptor)
{
    const json_t *notes = json_object_get(descriptor, "annotations");
    return json_pack("[s*, s*]", json_get_string(notes, "io.containerd.image.name"),
                     json_get_string(notes, "org.opencontainers.image.ref.name"));
}

static json_t *names_in_saved(const json_t *image)
{
    return json_incref(json_object_get(image, "RepoTags"));
}

/* Docker writes a name with its registry, and people without. */
static bool is_named(const json_t *names, const char *tag)
{
    scoped_free char *ending = xasprintf("/%s", tag);
    for (size_t i = 0; i < json_array_size(names); i++) {
        const char *name = json_string_value(json_array_get(names, i)) ?: "";
        if (strcmp(name, tag) == 0 || text_ends_with(name, ending))
            return true;
    }
    return false;
}

/* Those of `images` that have the tag. Without one, they must all have the same name. */
static json_t *choose(const json_t *images, json_t *(*names_of)(const json_t *), const char *tag,
                      struct error *err)
{
    size_t i;
    json_t *image;
    scoped_json json_t *chosen = json_array();
    scoped_strv struct strv all = { 0 };
    json_array_foreach (images, i, image) {
        scoped_json json_t *names = names_of(image);
        if (json_is_string(json_array_get(names, 0)))
            strv_add(&all, json_string_value(json_array_get(names, 0)));
        if (!tag || is_named(names, tag))
            json_array_append(chosen, image);
    }
    strv_sort_unique(&all);
    if (json_array_size(chosen) > 0 && (tag || all.len <= 1))
        return move_ptr(&chosen);
    scoped_buf struct buf list = { 0 };
    strv_foreach (name, &all)
        buf_printf(&list, "%s%s", list.len ? ", " : "", name);
    error_set(err, "image_tag", "%s%.200s; its tags are: %.600s",
              tag       ? "the source has no image tagged "
              : all.len ? "the source holds several images"
                        : "the source holds no image",
              tag ?: "", list.data ?: "none");
    error_set_hint(err, "choose one with oci:PATH:TAG");
    return NULL;
}

static bool take_layout(const struct reader *r, const char *tag)
{
    char digest[DIGEST_SIZE];
    scoped_json json_t *index = read_document(r, "index.json", NULL, digest);
    scoped_json json_t *chosen =
        index ? choose(json_object_get(index, "manifests"), names_in_index, tag, r->err) : NULL;
    return chosen && take_first(r, chosen, 0);
}

/* There is no manifest, so the digest is the configuration's: what Docker calls the image's id. */
static bool take_saved(const struct reader *r, const char *tag)
{
    char digest[DIGEST_SIZE];
    scoped_json json_t *images = read_document(r, "manifest.json", NULL, digest);
    scoped_json json_t *chosen = images ? choose(images, names_in_saved, tag, r->err) : NULL;
    if (!chosen)
        return false;
    const json_t *image = json_array_get(chosen, 0), *file;
    const char *name = json_get_string(image, "Config") ?: "";
    scoped_json json_t *config = read_document(r, name, NULL, digest);
    if (!config)
        return false;
    if (!strstr(name, image_digest_hex(digest)))
        return unpack_corrupt(r->err, "configuration", name);
    size_t i;
    json_array_foreach (json_object_get(image, "Layers"), i, file)
        json_array_append_new(json_object_get(r->plan, "layers"), json_pack("{s:O}", "file", file));
    json_object_set_new(r->plan, "digest", json_string(digest));
    return take_config(r, config);
}

static bool take_fetched(const struct reader *r)
{
    char digest[DIGEST_SIZE];
    scoped_json json_t *manifest = read_document(r, "manifest.json", NULL, digest);
    return manifest && take_manifest(r, manifest, digest);
}

static bool has_file(int dir, const char *name)
{
    struct stat st;
    return fstatat(dir, name, &st, AT_SYMLINK_NOFOLLOW) == 0;
}

json_t *manifest_read(int dir, enum source_form form, const char *tag, struct error *err)
{
    scoped_json json_t *plan = json_pack("{s:[]}", "layers");
    struct reader r = { dir, form == FORM_SKOPEO ? "" : "blobs/sha256/", plan, err };
    bool saved = !has_file(dir, "index.json") && has_file(dir, "manifest.json");
    bool taken = form == FORM_SKOPEO ? take_fetched(&r)
                 : saved             ? take_saved(&r, tag)
                                     : take_layout(&r, tag);
    return taken ? move_ptr(&plan) : NULL;
}
