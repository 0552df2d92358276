/* The image that the layers name, pinned to a digest, and what it changes about paths. */
#include "compiler/image.h"

#include <time.h>

#include "base/path.h"
#include "compiler/settings.h"
#include "image/root.h"
#include "image/store.h"

static bool parse(struct compilation *c, const struct source *source, struct image_reference *ret)
{
    const struct layer *layer = &source->layer;
    const char *base = layer->file ? source->base : c->files.workdir;
    if (image_reference_parse(layer->image, base, c->given_home, ret, c->err))
        return true;
    if (layer->image_at.file)
        error_set_position(c->err, layer->image_at.file, layer->image_at.line,
                           layer->image_at.column);
    return false;
}

/* An image decides what every program's path stands for. So it never narrows, and a lock on the
 * files holds it too. */
static bool choose(struct compilation *c, struct image_reference *chosen)
{
    const char *locked_by = NULL;
    for (struct source *source = c->sources; source < c->sources + c->source_count; source++) {
        const struct layer *layer = &source->layer;
        scoped_reference struct image_reference ref = { 0 };
        if (layer->image && !parse(c, source, &ref))
            return false;
        bool differs = ref.text && strcmp(ref.text, chosen->text ?: "") != 0;
        if (source->trust != SOURCE_CHOSEN) {
            if (differs)
                strv_add(&source->left_out, "image");
            continue;
        }
        if (differs && locked_by)
            return layer_refuse_locked(locked_by, SECTION_FILES, &layer->image_at, "this image",
                                       c->err);
        if (differs) {
            struct image_reference earlier = *chosen;
            *chosen = ref;
            ref = earlier;
        }
        locked_by = locked_by ?: layer->locked_by[SECTION_FILES];
    }
    return true;
}

static bool check_age(struct compilation *c, const char *reference, const json_t *details)
{
    scoped_json json_t *settings = settings_load(c->dirs, NULL, c->err);
    json_int_t least = json_get_integer(settings, "image_min_age_ms") / 1000;
    time_t created = (time_t)json_get_integer(details, "created");
    if (!settings || least == 0)
        return settings != NULL;
    if (created == 0) {
        error_set(c->err, "image_undated", "%s does not say when it was made", reference);
        return fail_hint(c->err, "use one that does, or take image_min_age out of node.yaml");
    }
    time_t ripe = created + least;
    if (time(NULL) >= ripe)
        return true;
    char when[32] = "";
    strftime(when, sizeof when, "%F %R UTC", gmtime_r(&ripe, &(struct tm){ 0 }));
    error_set(c->err, "image_too_new", "%s is newer than image_min_age in node.yaml allows",
              reference);
    return fail_hint(c->err, "use an older one, or wait until %s", when);
}

static bool look_up(struct compilation *c, const struct image_reference *ref)
{
    scoped_json json_t *details = image_find(c->dirs, ref);
    if (!details && ref->source == IMAGE_UNPACKED)
        return image_not_found(c->err, ref->text);
    if (!details) {
        error_set(c->err, IMAGE_WANTED, IMAGE_WANTED_MESSAGE "%s", ref->text);
        return fail_hint(c->err, "unpack it with `cordon image pull`");
    }
    c->image.pin = json_pack("{s:s, s:O}", "reference", ref->text, "digest",
                             json_object_get(details, "digest"));
    return check_age(c, ref->text, details);
}

bool image_choose(struct compilation *c)
{
    scoped_reference struct image_reference ref = { 0 };
    if (!choose(c, &ref))
        return false;
    if (!ref.text || json_get_bool(c->request, "check"))
        return true;
    /* A revision stays with the image that the sandbox has, wherever its tag has moved since. */
    json_t *before = json_object_get(c->previous, "image");
    if (json_member_is(before, "reference", ref.text))
        c->image.pin = json_incref(before);
    else if (!look_up(c, &ref))
        return false;
    const char *digest = json_get_string(c->image.pin, "digest");
    c->image.source = move_ptr(&ref.path);
    c->image.root = image_root(c->dirs, digest);
    return c->image.root || image_not_found(c->err, digest);
}

static bool is_system_directory(const char *path, bool or_within)
{
    for (const char *const *dir = linux_baseline.read_only; *dir; dir++)
        if (or_within ? path_within(path, *dir) : strcmp(path, *dir) == 0)
            return true;
    return false;
}

bool image_provides(const struct compilation *c, const char *path)
{
    if (!c->image.pin)
        return false;
    scoped_free char *clean = path_clean("/", path);
    return (strcmp(clean, "/") == 0 || is_system_directory(clean, false)) &&
           !file_policy_is_private(&c->files, clean);
}

char *image_real_path(const struct compilation *c, const char *path)
{
    if (!c->image.pin || path_within(path, c->repository.root) || path_within(path, c->given_home))
        return NULL;
    return image_resolve(c->image.root, path)
               ?: is_system_directory(path, true) ? xstrdup(path)
                                                  : NULL;
}

/* The image's links are not the host's, so a denied name may lead to another file in there. */
static void deny_in_image(struct compilation *c, const struct source *source)
{
    for (size_t i = 0; i < source->layer.path_count; i++) {
        const struct listed_path *listed = &source->layer.paths[i];
        scoped_free char *real = listed->list == LIST_DENY && listed->text[0] == '/'
                                     ? image_real_path(c, listed->text)
                                     : NULL;
        if (real && !path_within(c->files.workdir, real) && !path_within(real, "/dev") &&
            !path_within(real, "/proc"))
            strv_add(&c->files.deny, real);
    }
}

void image_settle_paths(struct compilation *c)
{
    for (size_t i = 0; i < c->source_count; i++)
        deny_in_image(c, &c->sources[i]);
    /* Or a workload could choose the programs of the next run. */
    if (c->image.source)
        protect_path(c, "/", c->image.source);
}
