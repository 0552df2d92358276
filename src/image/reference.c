#include "image/reference.h"

#include <ctype.h>

#include "base/alloc.h"
#include "base/path.h"
#include "base/text.h"

#define REGISTRY "docker://"

enum {
    HEX_LEN = 64,
};

/* As containers-transports(5) has them. What a path leads to decides how it is read. */
static const char *const local_transports[] = { "oci:", "oci-archive:", "docker-archive:" };
static const char *const other_transports[] = { "docker-daemon:", "containers-storage:", "dir:" };
static const char *const archive_endings[] = { ".tar", ".tar.gz", ".tgz", ".tar.zst", ".tar.xz" };

const char *image_digest_hex(const char *digest)
{
    const char *hex = digest ? text_after(digest, "sha256:") : NULL;
    return hex && strspn(hex, "0123456789abcdef") == HEX_LEN && !hex[HEX_LEN] ? hex : NULL;
}

static bool refuse(struct error *err, const char *text, const char *why)
{
    error_set(err, "image_reference_invalid", "`%.300s` cannot name an image: %s", text, why);
    return fail_hint(err, "write ./PATH, oci:PATH:TAG, docker://HOST/NAME:TAG, or a digest that "
                          "`cordon image list` shows");
}

static const char *after_any(const char *text, const char *const *prefixes, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (strncasecmp(text, prefixes[i], strlen(prefixes[i])) == 0)
            return text + strlen(prefixes[i]);
    return NULL;
}

/* By its spelling alone: a workload can make a file of any name in its project. */
static bool is_path(const char *text)
{
    for (size_t i = 0; i < ARRAY_LEN(archive_endings); i++)
        if (text_ends_with(text, archive_endings[i]))
            return true;
    return text[0] == '/' || text[0] == '.' || text_after(text, "~/");
}

static bool read_local(const char *written, const char *tag, const char *base, const char *home,
                       struct image_reference *ref, struct error *err)
{
    if (!written[0] || (tag && !tag[0]))
        return refuse(err, written, "its path or its tag is empty");
    const char *in_home = text_after(written, "~/");
    ref->path = in_home ? path_clean(home, written + 1 + strspn(written + 1, "/"))
                        : path_clean(base, written);
    if (tag && strchr(ref->path, ':'))
        return refuse(err, ref->path, "a path with a colon in it cannot take a tag");
    ref->tag = tag ? xstrdup(tag) : NULL;
    ref->text = tag ? xasprintf("oci:%s:%s", ref->path, tag) : xstrdup(ref->path);
    return true;
}

static bool read_registry(const char *name, struct image_reference *ref, struct error *err)
{
    bool sound = isalnum((unsigned char)name[0]) || name[0] == '[';
    for (const char *c = name; *c; c++)
        sound &= isalnum((unsigned char)*c) || strchr("._-/:@[]", *c);
    if (!sound || strstr(name, "//"))
        return refuse(err, name, "no registry has such a name");
    *ref = (struct image_reference){ IMAGE_REGISTRY, xasprintf(REGISTRY "%s", name) };
    return true;
}

static bool read_reference(const char *text, const char *base, const char *home,
                           struct image_reference *ref, struct error *err)
{
    const char *rest = after_any(text, local_transports, ARRAY_LEN(local_transports));
    if (rest) {
        const char *colon = strchrnul(rest, ':');
        scoped_free char *path = xstrndup(rest, (size_t)(colon - rest));
        return read_local(path, *colon ? colon + 1 : NULL, base, home, ref, err);
    }
    if (after_any(text, other_transports, ARRAY_LEN(other_transports)))
        return refuse(err, text, "Cordon reads layouts, archives and registries only");
    if (after_any(text, &(const char *){ "sha256:" }, 1)) {
        *ref = (struct image_reference){ IMAGE_UNPACKED, xstrdup(text) };
        return image_digest_hex(text) || refuse(err, text, "a digest has 64 lower-case hex digits");
    }
    rest = after_any(text, &(const char *){ REGISTRY }, 1);
    return !rest && is_path(text) ? read_local(text, NULL, base, home, ref, err)
                                  : read_registry(rest ?: text, ref, err);
}

/* The normal form travels in JSON and in messages, and must come out of both as it went in. */
static bool check_printable(const char *text, struct error *err)
{
    scoped_free char *shown = text_escaped(text);
    if (strcmp(shown, text) != 0)
        return refuse(err, text, "it holds a character that cannot be shown");
    return strlen(text) <= IMAGE_MAX_REFERENCE || refuse(err, text, "it is too long");
}

bool image_reference_parse(const char *text, const char *base, const char *home,
                           struct image_reference *ret, struct error *err)
{
    scoped_reference struct image_reference ref = { 0 };
    if (!read_reference(text, base, home, &ref, err) || !check_printable(ref.text, err))
        return false;
    *ret = ref;
    ref = (struct image_reference){ 0 };
    return true;
}

void image_reference_free(struct image_reference *reference)
{
    free(reference->text);
    free(reference->path);
    free(reference->tag);
    *reference = (struct image_reference){ 0 };
}
