/* The index is sorted without regard to case, so all spellings of a prefix stand together. */
#include "sandbox/guard_zones.h"

#include <string.h>
#include <sys/param.h>

#include "base/alloc.h"

struct zone {
    const char *path;
    enum zone_kind kind;
};

static size_t count_zones(const struct guard *guard)
{
    size_t count = 0;
    for (size_t kind = 0; kind < ZONE_KINDS; kind++)
        count += guard->zones[kind].len;
    return count;
}

static int compare_zones(const void *a, const void *b)
{
    return strcasecmp(((const struct zone *)a)->path, ((const struct zone *)b)->path);
}

void guard_index(struct guard *guard)
{
    guard->index = xreallocarray(guard->index, count_zones(guard) + 1, sizeof *guard->index);
    guard->indexed = 0;
    for (enum zone_kind kind = 0; kind < ZONE_KINDS; kind++)
        strv_foreach (path, &guard->zones[kind])
            guard->index[guard->indexed++] = (struct zone){ path, kind };
    qsort(guard->index, guard->indexed, sizeof *guard->index, compare_zones);
}

/* The place of the first zone that starts with `prefix`, in any case, if there is one. */
static size_t first_with(const struct guard *guard, struct cursor prefix)
{
    size_t low = 0, high = guard->indexed;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (strncasecmp(guard->index[middle].path, prefix.data, prefix.len) < 0)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static bool starts_with(const struct guard *guard, size_t at, struct cursor prefix)
{
    return at < guard->indexed && strncasecmp(guard->index[at].path, prefix.data, prefix.len) == 0;
}

/* The strictest whose path is `name`, or NULL. Folding errs on the side of refusal, so it is only
 * for the zones that refuse. */
static const struct zone *zone_named(const struct guard *guard, struct cursor name)
{
    const struct zone *found = NULL;
    for (size_t at = first_with(guard, name);
         starts_with(guard, at, name) && !guard->index[at].path[name.len]; at++) {
        const struct zone *zone = &guard->index[at];
        if (((guard->fold_case && zone->kind >= ZONE_READ_ONLY) || cursor_is(name, zone->path)) &&
            (!found || zone->kind > found->kind))
            found = zone;
    }
    return found;
}

enum zone_kind guard_zone_of(const struct guard *guard, const char *path, const char **ret_zone)
{
    struct zone found = { NULL, guard->indexed == count_zones(guard) ? ZONE_PRIVATE : ZONE_DENY };
    for (size_t len = 1; path[len - 1] && found.kind != ZONE_DENY; len++) {
        bool names_one = len == 1 || path[len] == '/' || !path[len];
        const struct zone *zone =
            names_one ? zone_named(guard, (struct cursor){ path, len }) : NULL;
        if (zone)
            found = *zone;
    }
    *ret_zone = found.path;
    return found.kind;
}

enum zone_kind guard_zone_beneath(const struct guard *guard, const char *path)
{
    scoped_free char *dir = xasprintf("%s/", path[1] ? path : "");
    struct cursor prefix = cursor_of(dir);
    enum zone_kind strictest = ZONE_PRIVATE;
    for (size_t at = first_with(guard, prefix); starts_with(guard, at, prefix); at++) {
        const struct zone *zone = &guard->index[at];
        if (zone->path[prefix.len] &&
            (guard->fold_case || memcmp(zone->path, dir, prefix.len) == 0))
            strictest = MAX(strictest, zone->kind);
    }
    return strictest;
}

const char *guard_zone_path(const struct guard *guard, const char *path)
{
    const char *zone;
    return guard_zone_of(guard, path, &zone) == ZONE_DENY ? NULL : zone;
}
