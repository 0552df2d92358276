/* Saves an approval to the project's cordon.yaml, in a directory where a workload may run. */
#include <fcntl.h>
#include <stdio.h>

#include "base/file.h"
#include "base/host.h"
#include "base/path.h"
#include "base/wire.h"
#include "compiler/compilation.h"
#include "compiler/revise.h"
#include "compiler/trust.h"
#include "policy/action.h"
#include "policy/amend.h"
#include "policy/rulings.h"
#include "sandbox/guard.h"

struct saving {
    const struct dirs *dirs;
    const json_t *inputs;
    json_t *request, *ruling;
    char *root, *path;
    int dir;
    struct stat st; /* of the file; of the directory, with a file's mode, if there is none */
    bool exists;
    struct buf old, new;
    struct error *err;
};

static void saving_free(struct saving *saving)
{
    json_decref(saving->request);
    json_decref(saving->ruling);
    free(saving->root);
    free(saving->path);
    close_fd(&saving->dir);
    buf_free(&saving->old);
    buf_free(&saving->new);
}

static bool refuse(const struct saving *saving, const char *why)
{
    scoped_buf struct buf rule = { 0 };
    amend_write_ruling(&rule, saving->ruling);
    error_set(saving->err, "save_refused", "the approval cannot be saved to %s: %s", saving->path,
              why);
    return fail_hint(saving->err, "approve it for this sandbox, or add to `rules` yourself: %s",
                     rule.data);
}

static bool read_old(struct saving *saving)
{
    saving->dir =
        file_open_resolved(AT_FDCWD, saving->root, O_RDONLY | O_DIRECTORY, RESOLVE_NO_SYMLINKS);
    if (saving->dir < 0 || fstat(saving->dir, &saving->st) < 0)
        return refuse(saving, strerror(errno));
    buf_add_text(&saving->old, "");
    saving->st.st_mode = 0644;
    scoped_fd int fd =
        openat(saving->dir, PROJECT_POLICY, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    if (fd < 0)
        return errno == ENOENT ||
               refuse(saving, errno == ELOOP ? "it is a symbolic link" : strerror(errno));
    saving->exists = true;
    if (fstat(fd, &saving->st) < 0 || !S_ISREG(saving->st.st_mode))
        return refuse(saving, "it is not a regular file");
    if (!(saving->st.st_mode & S_IWUSR))
        return refuse(saving, "it is read-only");
    return file_read_fd(fd, TREE_MAX_BYTES, &saving->old) || refuse(saving, strerror(errno));
}

/* What the next launch would make of the subject, with that text in the file. */
static bool foresee(const struct saving *saving, const struct buf *text, bool *ret_saved)
{
    struct compiled unused = { 0 };
    scoped(compilation_free) struct compilation c = {
        saving->request,
        saving->dirs,
        .out = &unused,
        .err = saving->err,
        .supposed = { buf_view(text), true },
    };
    inputs_restore_places(&c, saving->inputs);
    c.files.workdir =
        json_to_bytes(json_object_get(saving->request, "workdir")) ?: xstrdup(c.repository.root);
    if (!sources_read(&c) || !sources_merge(&c))
        return false;
    scoped_json json_t *list = rulings_to_list(c.merged.rulings);
    struct policy next = { .rules = rulebook_new(list, saving->err) };
    if (!next.rules)
        return false;
    bool allowed = revise_check_not_denied(&next, saving->ruling, saving->err);
    struct action_verdict verdict = policy_decide_subject(&next, saving->ruling);
    if (verdict.locked && verdict.effect == ACTION_ASK) {
        error_set(saving->err, "rule_locked",
                  "the %s layer's rule `%s` is locked, so no answer to it can be saved",
                  policy_rule_layer(&next, verdict.rule), verdict.rule);
        allowed = fail_hint(saving->err, "approve it once, or for this sandbox");
    }
    rulebook_free(next.rules);

    const char *id;
    const json_t *ruling, *subject = json_object_get(saving->ruling, "approved");
    *ret_saved = false;
    json_object_foreach (c.merged.rulings, id, ruling)
        *ret_saved |= json_equal(json_object_get(ruling, "approved"), subject);
    return allowed;
}

/* The draft lies beside the file, under the one name that no workload may touch. */
static bool replace(const struct saving *saving)
{
    unlinkat(saving->dir, GUARD_TEMPORARY, 0);
    scoped_fd int fd =
        openat(saving->dir, GUARD_TEMPORARY, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (fd < 0)
        return refuse(saving, strerror(errno));
    /* Only root can give a file away, and only root needs to. */
    (void)!fchown(fd, saving->st.st_uid, saving->st.st_gid);
    if (file_write_fd(fd, saving->new.data, saving->new.len) &&
        fchmod(fd, saving->st.st_mode & 0777) == 0 && fsync(fd) == 0 &&
        renameat(saving->dir, GUARD_TEMPORARY, saving->dir, PROJECT_POLICY) == 0)
        return true;
    int cause = errno;
    unlinkat(saving->dir, GUARD_TEMPORARY, 0);
    return refuse(saving, strerror(cause));
}

static bool save(struct saving *saving)
{
    if (!amend_can_write(saving->ruling)) {
        error_set(saving->err, "save_refused", "this command is not UTF-8, so no file can hold it");
        return fail_hint(saving->err, "approve it once, or for this sandbox");
    }
    const char *project = json_get_string(saving->inputs, "project") ?: "found";
    bool saved, found = strcmp(project, "found") == 0;
    if (!read_old(saving) || !foresee(saving, &saving->old, &saved))
        return false;
    if (strcmp(project, "elsewhere") == 0)
        return refuse(saving, "this sandbox's --policy is read in its place");
    bool trusted = !saving->exists ||
                   trust_check(saving->dirs, saving->path, buf_view(&saving->old)) == TRUST_HOLDS;
    if (!trusted && found) {
        error_set(saving->err, "policy_untrusted",
                  "%s is not trusted as it reads now, so an approval in it would not count",
                  saving->path);
        return fail_hint(saving->err, "read it, and run `cordon policy trust` first");
    }
    return saved || (amend_add_ruling(saving->path, buf_view(&saving->old), saving->ruling,
                                      &saving->new, saving->err) &&
                     foresee(saving, &saving->new, &saved) && replace(saving) &&
                     (!trusted || trust_store(saving->dirs, saving->path, buf_view(&saving->new),
                                              saving->err)));
}

bool project_save_grant(const struct dirs *dirs, const json_t *inputs, const json_t *grant,
                        struct error *err)
{
    scoped(saving_free) struct saving saving = { dirs, inputs, inputs_request(inputs, err),
                                                 .dir = -1, .err = err };
    saving.ruling = saving.request ? ruling_from_grant(grant, err) : NULL;
    if (!saving.ruling)
        return false;
    saving.root = json_to_bytes(json_object_get(inputs, "root")) ?: xstrdup("/");
    saving.path = path_join(saving.root, PROJECT_POLICY);
    return save(&saving);
}
