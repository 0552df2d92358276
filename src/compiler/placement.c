#include "compiler/placement.h"

#include "base/path.h"

/* A driver decides where the project goes and what every path stands for. So it never narrows, and
 * a lock on the files holds the one that was named by then. */
static bool choose(struct compilation *c, const char **chosen)
{
    const char *locked_by = NULL;
    for (struct source *source = c->sources; source < c->sources + c->source_count; source++) {
        const struct layer *layer = &source->layer;
        bool differs = layer->placement && strcmp(layer->placement, *chosen ?: NATIVE_DRIVER) != 0;
        if (source->trust != SOURCE_CHOSEN) {
            if (differs)
                strv_add(&source->left_out, "placement");
            continue;
        }
        if (differs && *chosen && locked_by)
            return layer_refuse_locked(locked_by, SECTION_FILES, &layer->placement_at,
                                       "this driver", c->err);
        *chosen = layer->placement ?: *chosen;
        if (*chosen && !locked_by)
            locked_by = layer->locked_by[SECTION_FILES];
    }
    return true;
}

static bool stay(struct compilation *c, const char **chosen)
{
    const char *before =
        json_get_string(json_object_get(c->previous, "driver"), "name") ?: NATIVE_DRIVER;
    if (*chosen && strcmp(*chosen, before) != 0) {
        error_set(c->err, "placement_fixed", "the sandbox is on %s, and cannot move to %s", before,
                  *chosen);
        return fail_hint(c->err, "make a new sandbox with `cordon run`");
    }
    *chosen = before;
    return true;
}

bool placement_choose(struct compilation *c)
{
    const char *name = NULL;
    if (!choose(c, &name) || (c->previous && !stay(c, &name)))
        return false;
    if (!name || strcmp(name, NATIVE_DRIVER) == 0)
        return true;
    c->placement.name = name;
    if (json_get_bool(c->request, "check")) /* a project's file is for other machines too */
        return true;
    c->placement.advert = c->adverts->find(c->adverts->owner, name, c->err);
    c->placement.is_apart = !json_get_bool(c->placement.advert, "shares_files");
    return c->placement.advert != NULL;
}

bool placement_is_foreign(const struct compilation *c, const char *path)
{
    return c->placement.is_apart && !path_within(path, c->repository.root);
}

/* The baseline */

/* An author's read_only holds against the baseline, for all that is beneath it. */
static bool stays_writable(const struct strv *read_only, const char *path)
{
    strv_foreach (dir, read_only)
        if (path_within(path, dir))
            return false;
    return true;
}

static void grant(struct file_policy *files, const struct baseline *baseline)
{
    for (const char *const *path = baseline->read_write; *path; path++)
        grants_add_unless_listed(files, *path, stays_writable(&files->read_only, *path));
    for (const char *const *path = baseline->read_only; *path; path++)
        grants_add_unless_listed(files, *path, false);
}

/* The ceiling of a lock is what the layers have granted, and what any sandbox here would get. */
static bool check_within_lock(struct compilation *c, const char *path, bool writable)
{
    const char *locked_by = c->merged.locked_by[SECTION_FILES];
    bool within = file_policy_is_private(&c->files, path) ||
                  file_policy_access(&c->files, path) >= (writable ? FILE_WRITABLE : FILE_READABLE);
    for (const char *const *dir = linux_baseline.read_only; *dir && !writable; dir++)
        within |= path_within(path, *dir);
    if (within || !locked_by)
        return true;
    scoped_free char *what = xasprintf("`%s` in the %s baseline of the driver %s", path,
                                       writable ? "read_write" : "read_only", c->placement.name);
    return layer_refuse_locked(locked_by, SECTION_FILES, &(struct origin){ 0 }, what, c->err);
}

static bool check_grantable(struct compilation *c, const char *path, bool writable)
{
    bool forbidden = grants_is_runtime_socket(path) || (writable && strcmp(path, "/") == 0);
    strv_foreach (dir, &c->own_dirs)
        forbidden |= !c->placement.is_apart && path_within(path, dir);
    if (!forbidden)
        return check_within_lock(c, path, writable);
    error_set(c->err, "grant_refused", "the driver %s asks for %s, which no sandbox gets%s",
              c->placement.name, path, writable ? " to write" : "");
    return fail_hint(c->err, "take it out of the driver's filesystem_baseline");
}

static bool grant_advertised(struct compilation *c, const json_t *baseline,
                             const struct strv *listed)
{
    scoped_strv struct strv read_only = { 0 }, read_write = { 0 }, writable = { 0 };
    (void)!json_to_strv(json_object_get(baseline, "read_only"), &read_only);
    (void)!json_to_strv(json_object_get(baseline, "read_write"), &read_write);
    strv_foreach (path, &read_write) {
        bool stays = stays_writable(&c->files.read_only, path) && stays_writable(listed, path);
        strv_add(stays ? &writable : &read_only, path);
    }
    strv_foreach (path, &writable)
        if (!check_grantable(c, path, true))
            return false;
    strv_foreach (path, &read_only)
        if (!check_grantable(c, path, false))
            return false;

    strv_foreach (path, &read_only)
        grants_add_unless_listed(&c->files, path, false);
    strv_foreach (path, &writable)
        grants_add_unless_listed(&c->files, path, true);
    return true;
}

/* Also what this policy makes read-only, since the driver's other sandboxes write there. */
void placement_expose_baseline(struct compilation *c)
{
    size_t i;
    const json_t *path, *baseline = json_object_get(c->placement.advert, "filesystem_baseline");
    json_array_foreach (json_object_get(baseline, "read_write"), i, path)
        if (!c->placement.is_apart && !file_policy_is_private(&c->files, json_string_value(path)))
            strv_add(&c->exposed, json_string_value(path));
}

bool placement_grant_baseline(struct compilation *c, const struct strv *read_only)
{
    const json_t *advertised = json_object_get(c->placement.advert, "filesystem_baseline");
    if (advertised)
        return grant_advertised(c, advertised, read_only);
    grant(&c->files, c->image.pin ? &image_baseline : &linux_baseline);
    return true;
}
