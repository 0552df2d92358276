/* cordon-porter. It sends what the policy lets a workload see of the project. What comes back is
 * hostile, so it goes to a layer (driver/overlay.h) for `cordon diff` and `cordon apply` to judge,
 * and never to the project. */
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "base/alloc.h"
#include "base/file.h"
#include "base/path.h"
#include "bridge/changes.h"
#include "bridge/order.h"
#include "bridge/porter.h"
#include "driver/overlay.h"
#include "sandbox/filter.h"
#include "sandbox/landlock.h"
#include "sandbox/privilege.h"

/* In the layer */
#define INCOMING "incoming"
#define DELETED "deleted" /* the list, as it came */
#define DRAFT "draft"

/* clang-format off */
static const struct filter_rule allowed[] = {
    ALLOW(read), ALLOW(write), ALLOW(close), ALLOW(sendmsg), ALLOW(openat), ALLOW(openat2),
    ALLOW(fstat), ALLOW(newfstatat), ALLOW(mkdirat), ALLOW(mknodat), ALLOW(symlinkat),
    ALLOW(unlinkat), ALLOW(renameat), ALLOW(renameat2), ALLOW(fchmod), ALLOW(getrandom),
    ALLOW(brk), ALLOW(munmap), ALLOW(mremap), ALLOW(madvise), ALLOW(sigaltstack), ALLOW(exit_group),
    { SYS_mmap, FILTER_ALLOW, { ARG_MASKED(2, PROT_EXEC, 0) } },
};
/* clang-format on */

static bool can_travel(const void *unused, const char *path, mode_t mode)
{
    return S_ISREG(mode) || S_ISDIR(mode) || S_ISLNK(mode);
}

static bool holds_any(const char *dir, const struct strv *paths)
{
    strv_foreach (path, paths)
        if (path_within(path, dir))
            return true;
    return false;
}

static bool is_visible(const void *policy_files, const char *path, mode_t mode)
{
    const struct file_policy *files = policy_files;
    return can_travel(NULL, path, mode) &&
           (file_policy_access(files, path) != FILE_HIDDEN ||
            (S_ISDIR(mode) &&
             (holds_any(path, &files->read_only) || holds_any(path, &files->read_write))));
}

/* The policy has real paths. One that a link has come into since is left behind, like one that is
 * gone. */
static bool pack(const char *project, const struct policy *policy, int out, struct error *err)
{
    const char *name;
    const json_t *source;
    scoped_json json_t *luggage = order_luggage(policy);
    scoped_free struct archive_member *members =
        xcalloc(1 + json_object_size(luggage), sizeof *members);
    const struct archive_filter visible = { is_visible, &policy->files }, any = { can_travel };
    size_t count = 0;
    members[count++] = (struct archive_member){ ORDER_PROJECT, project, &visible };
    json_object_foreach (luggage, name, source) {
        scoped_free char *real = realpath(json_string_value(source), NULL);
        if (real && strcmp(real, json_string_value(source)) == 0)
            members[count++] = (struct archive_member){ name, json_string_value(source), &any };
    }
    return archive_pack_together(members, count, out, err);
}

static bool send_project(const char *project, struct error *err)
{
    scoped_buf struct buf text = { 0 };
    if (lseek(PORTER_FD_ORDER, 0, SEEK_SET) < 0 ||
        !file_read_fd(PORTER_FD_ORDER, WIRE_MAX_BODY, &text))
        return fail_errno(err, "sandbox_failed", "the porter cannot read its order");
    scoped_json json_t *order = json_parse(buf_view(&text), err);
    struct policy *policy = order ? order_read_policy(order, err) : NULL;
    scoped_fd int out = PORTER_FD_CARGO + CARGO_PROJECT;
    bool sent = policy && pack(project, policy, out, err);
    policy_free(policy);
    return sent;
}

/* Sends the earlier changes, unless they are `sent`. The layer becomes the working directory. */
static bool enter_layer(const char *layer, bool sent, struct error *err)
{
    scoped_fd int out = PORTER_FD_CARGO + CARGO_EARLIER;
    scoped_buf struct buf deleted = { 0 };
    if (chdir(layer) < 0 ||
        (!file_read(AT_FDCWD, DELETED, CHANGES_MAX_DELETED, &deleted) && errno != ENOENT) ||
        !file_remove_tree(INCOMING) || mkdir(INCOMING, 0700) < 0)
        return fail_errno(err, "state_unusable", "cannot use %s", layer);
    return sent || changes_send(out, buf_view(&deleted), OVERLAY_UPPER,
                                &(struct archive_filter){ can_travel }, err);
}

static bool confine(struct error *err)
{
    struct landlock rules;
    scoped_buf struct buf program = { 0 };
    filter_add(&program, allowed, ARRAY_LEN(allowed));
    int abi = landlock_abi();
    return (privilege_keep_only(0) && abi >= 0 && landlock_begin(&rules, abi, true) &&
            landlock_allow(&rules, ".", UINT64_MAX) && landlock_enforce(&rules) &&
            filter_install(&program, FILTER_FAIL(EPERM), SECCOMP_FILTER_FLAG_SPEC_ALLOW) >= 0) ||
           fail_errno(err, "sandbox_failed", "the porter cannot confine itself");
}

/* To a review, any special file is a whiteout. What has come in a deleted one's place stays. */
static bool mark_deleted(struct cursor deleted, struct error *err)
{
    for (const char *path; cursor_string(&deleted, &path);) {
        scoped_fd int parent = changes_open_parent(INCOMING, path);
        if (parent < 0 || (mknodat(parent, path_name(path), S_IFIFO, 0) < 0 && errno != EEXIST))
            return fail(err, "archive_invalid", "a deleted path has no place in the project");
    }
    return true;
}

static bool store_changes(struct error *err)
{
    int in = PORTER_FD_CARGO + CARGO_CHANGES;
    scoped_buf struct buf deleted = { 0 };
    if (!changes_take_deleted(in, &deleted, err) || !archive_unpack(in, INCOMING, ".", err) ||
        !mark_deleted(buf_view(&deleted), err))
        return false;
    return (file_write(AT_FDCWD, DRAFT, 0600, deleted.data, deleted.len) &&
            renameat2(AT_FDCWD, INCOMING, AT_FDCWD, OVERLAY_UPPER, RENAME_EXCHANGE) == 0 &&
            renameat(AT_FDCWD, DRAFT, AT_FDCWD, DELETED) == 0) ||
           fail_errno(err, "state_unusable", "cannot store them");
}

/* The layer comes first: what changes on the host from then on is a conflict. */
static bool carry(const char *project, const char *store, bool sent, struct error *err)
{
    scoped_fd int delivery = store ? overlay_begin_delivery(store, err) : -1;
    scoped_free char *layer = delivery < 0 ? NULL : overlay_layer(store, project, err);
    if ((store && !layer) || (!sent && !send_project(project, err)))
        return false;
    return !store || (enter_layer(layer, sent, err) && confine(err) &&
                      (store_changes(err) || porter_lost_changes(err)));
}

int main(int argc, char **argv)
{
    struct wire bridge = { .fd = PORTER_FD_WIRE };
    struct error err;
    if (argc < 2)
        return EXIT_FAILURE;
    signal(SIGPIPE, SIG_IGN);
    umask(022);
    if (carry(argv[1], argv[2], argc > 3 && strcmp(argv[3], PORTER_SENT) == 0, &err))
        porter_say(&bridge, PORTER_STORED, NO_BODY);
    else
        porter_report(&bridge, &err);
    _exit(EXIT_SUCCESS);
}
