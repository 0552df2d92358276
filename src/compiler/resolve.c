#include "compiler/resolve.h"

#include <limits.h>
#include <string.h>

#include "base/alloc.h"
#include "base/path.h"

enum {
    MAX_LINKS = 40, /* as in the kernel */
};

struct walk {
    struct resolver *resolver;
    struct trail trail;
    struct buf at; /* the real path so far, empty for the root */
    bool absent;   /* whether that, and so all beneath it, is known not to exist */
    bool examined; /* whether trail.st describes it */
    unsigned links;
};

static void cut(struct buf *path, size_t len)
{
    path->data[path->len = len] = '\0';
}

static void go_up(struct walk *walk)
{
    cut(&walk->at, walk->at.len ? (size_t)(strrchr(walk->at.data, '/') - walk->at.data) : 0);
    walk->absent = walk->examined = false;
}

static bool is_known_directory(const struct resolver *resolver, const char *path)
{
    for (size_t i = 0; i < ARRAY_LEN(resolver->known); i++)
        if (resolver->known[i] && path_within(resolver->known[i], path))
            return true;
    return resolver->last.len > 0 && path_within(resolver->last.data, path);
}

static void examine(struct walk *walk)
{
    const char *path = walk->at.len ? walk->at.data : "/";
    walk->examined = true;
    walk->absent = walk->absent || path_within(path, "/proc") || path_within(path, "/dev") ||
                   lstat(path, &walk->trail.st) < 0;
    if (walk->absent) {
        walk->trail.st.st_mode = 0;
    } else if (S_ISDIR(walk->trail.st.st_mode)) {
        walk->resolver->last.len = 0;
        buf_add_text(&walk->resolver->last, path);
    }
}

static bool follow(struct walk *walk, const char *path, bool outermost);

static bool follow_link(struct walk *walk, bool leaf)
{
    scoped_free char *target = xcalloc(PATH_MAX, 1);
    if (++walk->links > MAX_LINKS || readlink(walk->at.data, target, PATH_MAX - 1) <= 0)
        return false;
    char *link = xstrdup(walk->at.data);
    go_up(walk);
    bool ended = follow(walk, target, false);
    strv_add_owned(&walk->trail.links, link);
    strv_add(&walk->trail.targets, walk->at.len ? walk->at.data : "/");
    if (leaf)
        walk->trail.leaf = link;
    return ended;
}

/* False if it had to stop at a link. */
static bool follow(struct walk *walk, const char *path, bool outermost)
{
    if (path[0] == '/')
        cut(&walk->at, 0);
    while (*(path += strspn(path, "/"))) {
        const char *name = path;
        size_t len = strcspn(path, "/");
        path += len;
        if (len <= 2 && strspn(name, ".") == len) {
            if (len == 2)
                go_up(walk);
            continue;
        }
        buf_add_text(&walk->at, "/");
        buf_add(&walk->at, name, len);
        walk->examined = false;
        if (is_known_directory(walk->resolver, walk->at.data))
            continue;
        examine(walk);
        if (S_ISLNK(walk->trail.st.st_mode) && !follow_link(walk, outermost && !*path))
            return false;
    }
    return true;
}

struct trail resolve(struct resolver *resolver, const char *dir, const char *name)
{
    scoped_free char *path = path_join(dir, name);
    struct walk walk = { .resolver = resolver };
    buf_add_text(&walk.at, "/");
    if (follow(&walk, path, true) && !walk.examined)
        examine(&walk);
    if (walk.at.len == 0)
        buf_add_text(&walk.at, "/");
    walk.trail.real = buf_take(&walk.at);
    return walk.trail;
}

void trail_free(struct trail *trail)
{
    free(trail->real);
    strv_free(&trail->links);
    strv_free(&trail->targets);
    *trail = (struct trail){ 0 };
}
