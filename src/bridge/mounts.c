/* Which of the host's files a place must be given, for its outpost to build a layout from. */
#include "base/alloc.h"
#include "base/path.h"
#include "bridge/bridge.h"
#include "driver/layout.h"
#include "sandbox/lent.h"

/* Where two meet at one path, the later of these wins. */
enum access {
    ACCESS_READ_ONLY,
    ACCESS_HIDDEN,
    ACCESS_READ_WRITE,
};

struct share {
    const char *path;
    enum access access;
    bool as_owner;
    bool borrowed; /* the sandbox has it at another path */
};

/* The step that brings in what lies at steps[at].path, if that is the host's own path too. */
static const struct layout_step *grant_around(const struct layout *layout, size_t at)
{
    const char *path = layout->steps[at].step.path;
    while (at-- > 0) {
        const struct step *step = &layout->steps[at].step;
        if (step->kind <= STEP_DEVPTS && path_within(path, step->path))
            return strcmp(step->path, step->text) == 0 ? &layout->steps[at] : NULL;
    }
    return NULL;
}

/* Covers are made out here as well, so that they hold if the wall inside is breached. But not
 * beneath an overlay, which takes no directory that has something mounted in it. */
static bool share_of(const struct layout *layout, size_t at, struct share *ret)
{
    const struct layout_step *entry = &layout->steps[at];
    const struct step *step = &entry->step;
    if (step_is_from_host(step)) {
        bool writable = step->kind == STEP_READ_WRITE || step->kind == STEP_OVERLAY;
        *ret = (struct share){ step->text, writable ? ACCESS_READ_WRITE : ACCESS_READ_ONLY,
                               entry->as_owner, strcmp(step->path, step->text) != 0 };
        return step->kind != STEP_DEVICE;
    }
    bool covers = step->kind == STEP_FREEZE || step->kind == STEP_DISARM || step->kind == STEP_HIDE;
    const struct layout_step *grant = covers ? grant_around(layout, at) : NULL;
    if (grant)
        *ret =
            (struct share){ step->path, step->kind == STEP_HIDE ? ACCESS_HIDDEN : ACCESS_READ_ONLY,
                            grant->as_owner };
    return grant;
}

static int compare_shares(const void *a, const void *b)
{
    const struct share *x = a, *y = b;
    return layout_compare_paths(x->path, y->path)
               ?: (int)y->access - (int)x->access ?: x->borrowed - y->borrowed;
}

/* What is only borrowed for reading must not make a part of a writable grant read-only. */
static bool is_redundant(const struct share *shares, size_t at)
{
    const struct share *share = &shares[at];
    while (at-- > 0)
        if (path_within(share->path, shares[at].path))
            return strcmp(share->path, shares[at].path) == 0 ||
                   (share->borrowed && share->access == ACCESS_READ_ONLY &&
                    shares[at].access == ACCESS_READ_WRITE);
    return false;
}

json_t *bridge_mounts(const struct layout *layout)
{
    static const char *const names[] = { "read_only", "hidden", "read_write" };
    scoped_free struct share *shares = xcalloc(layout->count + 1, sizeof *shares);
    size_t count = 0;
    for (size_t i = 0; i < layout->count; i++)
        count += share_of(layout, i, &shares[count]);
    qsort(shares, count, sizeof *shares, compare_shares);

    json_t *mounts = json_array();
    for (size_t i = 0, kept = 0; i < count; i++) {
        struct share share = shares[kept] = shares[i];
        if (is_redundant(shares, kept))
            continue;
        kept++;
        json_array_append_new(mounts,
                              json_pack("{s:o, s:s, s:b}", "path", json_from_bytes(share.path),
                                        "access", names[share.access], "as_owner", share.as_owner));
    }
    return mounts;
}

/* The SSH agent's is a capability of its own. */
bool bridge_needs_sockets(const struct layout *layout)
{
    return layout->guard.sockets.len > strv_contains(&layout->guard.sockets, LENT_SSH_AGENT);
}
