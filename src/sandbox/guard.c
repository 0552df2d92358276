#include "sandbox/guard.h"

#include <string.h>
#include <sys/stat.h>

#include "base/alloc.h"
#include "base/path.h"
#include "policy/glob.h"
#include "sandbox/guard_git.h"
#include "sandbox/guard_zones.h"
#include "sandbox/lent.h"

/* Whether it would change what the paths beneath it mean. A new or empty directory does not. */
static bool redirects(const struct guard_request *request)
{
    switch (request->action) {
    case GUARD_READ:
    case GUARD_WRITE:
    case GUARD_CHANGE_MODE:
    case GUARD_LINK_FROM:
        return false;
    case GUARD_CREATE:
    case GUARD_DELETE:
        return request->type != S_IFDIR;
    default:
        return true;
    }
}

/* An account's sandboxes share the login and its locks, and no settings. A link in its place would
 * have another sandbox write its token wherever that leads. */
static bool spoils_login(const struct guard *guard, const struct guard_request *request)
{
    const char *name = guard->login_names.len > 0 ? path_below(request->path, LENT_LOGIN) : NULL;
    if (!name || !name[0] || request->action == GUARD_READ || request->action == GUARD_DELETE)
        return false;
    strv_foreach (pattern, &guard->login_names)
        if (glob_matches(pattern, name, '/'))
            return request->type != S_IFREG &&
                   (request->type != S_IFDIR || request->action == GUARD_MOVE_TO);
    return true;
}

enum guard_verdict guard_judge(const struct guard *guard, const struct guard_request *request,
                               const char **ret_rule)
{
    static const char *const rules[ZONE_KINDS] = {
        [ZONE_WRITABLE] = "protect",
        [ZONE_READ_ONLY] = "read_only",
        [ZONE_PROTECT] = "protect",
        [ZONE_DENY] = "deny",
    };
    if (spoils_login(guard, request)) {
        *ret_rule = "protect";
        return GUARD_REFUSE;
    }
    const char *unused;
    enum zone_kind zone = guard_zone_of(guard, request->path, &unused);
    if (request->action == GUARD_READ && zone != ZONE_DENY)
        return GUARD_ALLOW;
    if (zone >= ZONE_READ_ONLY) {
        *ret_rule = rules[zone];
        return GUARD_REFUSE;
    }
    enum zone_kind beneath =
        redirects(request) ? guard_zone_beneath(guard, request->path) : ZONE_PRIVATE;
    if (beneath != ZONE_PRIVATE) {
        *ret_rule = rules[beneath];
        return GUARD_REFUSE_PARENT;
    }
    *ret_rule = "git";
    return zone == ZONE_WRITABLE ? guard_git_judge(guard, request) : GUARD_ALLOW;
}

void guard_free(struct guard *guard)
{
    for (size_t kind = 0; kind < ZONE_KINDS; kind++)
        strv_free(&guard->zones[kind]);
    strv_free(&guard->git_dirs);
    strv_free(&guard->sockets);
    strv_free(&guard->login_names);
    free(move_ptr(&guard->index));
    guard->indexed = 0;
    free(move_ptr(&guard->workdir));
    free(move_ptr(&guard->home));
}

void buf_put_guard(struct buf *out, const struct guard *guard)
{
    for (size_t kind = 0; kind < ZONE_KINDS; kind++)
        buf_put_strv(out, &guard->zones[kind]);
    buf_put_strv(out, &guard->git_dirs);
    buf_put_strv(out, &guard->sockets);
    buf_put_strv(out, &guard->login_names);
    buf_put_string(out, guard->workdir);
    buf_put_string(out, guard->home);
    buf_put_u32(out, guard->fold_case);
}

bool cursor_guard(struct cursor *in, struct guard *ret)
{
    for (size_t kind = 0; kind < ZONE_KINDS; kind++)
        if (!cursor_strv(in, &ret->zones[kind]))
            return false;
    uint32_t fold_case;
    const char *workdir, *home;
    if (!cursor_strv(in, &ret->git_dirs) || !cursor_strv(in, &ret->sockets) ||
        !cursor_strv(in, &ret->login_names) || !cursor_string(in, &workdir) ||
        !cursor_string(in, &home) || !cursor_u32(in, &fold_case))
        return false;
    ret->workdir = xstrdup(workdir);
    ret->home = xstrdup(home);
    ret->fold_case = fold_case;
    guard_index(ret);
    return true;
}
