#include "driver/claims.h"

#include <string.h>

#include "base/alloc.h"
#include "base/entries.h"
#include "base/file.h"
#include "base/path.h"
#include "driver/stores.h"
#include "sandbox/lent.h"
#include "sandbox/trust.h"

#define DEVICE(path)                                                                               \
    {                                                                                              \
        STEP_DEVICE, path, path                                                                    \
    }

static const struct step own_steps[] = {
    { STEP_PROC, "/proc", "" },
    { STEP_TMPFS, "/tmp", "1777" },
    { STEP_TMPFS, "/var/tmp", "1777" },
    { STEP_TMPFS, "/dev", "755" },
    { STEP_TMPFS, "/dev/shm", "1777" },
    { STEP_DEVPTS, "/dev/pts", "" },
    DEVICE("/dev/null"),
    DEVICE("/dev/zero"),
    DEVICE("/dev/full"),
    DEVICE("/dev/random"),
    DEVICE("/dev/urandom"),
    DEVICE("/dev/tty"),
    { STEP_LINK, "/dev/ptmx", "pts/ptmx" },
    { STEP_LINK, "/dev/fd", "/proc/self/fd" },
    { STEP_LINK, "/dev/stdin", "/proc/self/fd/0" },
    { STEP_LINK, "/dev/stdout", "/proc/self/fd/1" },
    { STEP_LINK, "/dev/stderr", "/proc/self/fd/2" },
    { STEP_FILE, "/etc/resolv.conf", "nameserver 127.0.0.53\n" },
    { STEP_FILE, "/etc/hosts", "127.0.0.1 localhost cordon\n::1 localhost\n" },
    { STEP_FILE, "/etc/nsswitch.conf", "passwd: files\ngroup: files\nhosts: files dns\n" },
    /* Root's files belong to nobody inside, and ssh refuses to start if it would include one. */
    { STEP_HIDE, "/etc/ssh/ssh_config.d", "" },
};

int layout_compare_paths(const char *a, const char *b)
{
    for (; *a && *a == *b; a++)
        b++;
    return (*a == '/' ? 1 : 2 * (uint8_t)*a) - (*b == '/' ? 1 : 2 * (uint8_t)*b);
}

static const char *keep(struct claims *claims, char *text)
{
    strv_add_owned(&claims->texts, text);
    return text;
}

static void claim(struct claims *claims, enum claim_kind kind, const char *path)
{
    buf_add(&claims->list, &(struct claim){ path, kind }, sizeof(struct claim));
}

static void claim_step(struct claims *claims, enum claim_kind kind, struct step step)
{
    buf_add(&claims->list, &(struct claim){ step.path, kind, step }, sizeof(struct claim));
}

/* The root is the sandbox's own, so a grant of it is a grant of all that it holds. */
static void claim_top_level(struct claims *claims, enum claim_kind kind)
{
    scoped_entries DIR *root = opendir("/");
    for (const struct dirent *entry; (entry = entries_next(root));)
        claim(claims, kind, keep(claims, path_join("/", entry->d_name)));
}

static void claim_all(struct claims *claims, enum claim_kind kind, const struct strv *paths)
{
    strv_foreach (path, paths) {
        if (strcmp(path, "/") == 0)
            claim_top_level(claims, kind);
        else if (kind == CLAIM_DENY || !file_policy_is_private(&claims->site->policy->files, path))
            claim(claims, kind, path);
    }
}

static void claim_account(struct claims *claims)
{
    const struct layout *layout = claims->layout;
    const char *name = layout->user_name;
    char *users = xasprintf("root:x:0:0::/root:/bin/sh\n%s:x:%u:%u::%s:/bin/sh\n"
                            "nobody:x:65534:65534::/:/bin/false\n",
                            name, layout->user, layout->group, layout->guard.home);
    char *groups = xasprintf("root:x:0:\n%s:x:%u:\nnogroup:x:65534:\n", name, layout->group);
    claim_step(claims, CLAIM_OWN, (struct step){ STEP_FILE, "/etc/passwd", keep(claims, users) });
    claim_step(claims, CLAIM_OWN, (struct step){ STEP_FILE, "/etc/group", keep(claims, groups) });
    claim(claims, CLAIM_HOME, layout->guard.home);
    /* An agent's home serves many sandboxes, and these files are each one's own. */
    enum step_kind start = claims->site->policy->agent ? STEP_PLACE : STEP_SEED;
    /* Git's index records each file's owner. Where that differs inside, Git would read them all. */
    bool same_owner = layout->user == geteuid() && layout->group == getegid();
    if (claims->site->gitconfig || !same_owner) {
        const char *path = keep(claims, path_join(layout->guard.home, ".gitconfig"));
        char *text = xasprintf("%s%s", claims->site->gitconfig ?: "",
                               same_owner ? "" : "[core]\n\tcheckStat = minimal\n");
        claim_step(claims, CLAIM_LINK, (struct step){ start, path, keep(claims, text) });
    }
    const char *file;
    const json_t *text;
    json_object_foreach ((json_t *)claims->site->home_files, file, text) {
        const char *path = keep(claims, path_join(layout->guard.home, file));
        claim_step(claims, CLAIM_LINK, (struct step){ start, path, json_string_value(text) });
    }
}

/* A home that is kept has been seeded by the node. */
static void claim_agent(struct claims *claims, const json_t *agent)
{
    const char *path;
    const json_t *text;
    json_object_foreach (claims->site->home_store ? NULL : json_object_get(agent, "seed"), path,
                         text)
        claim_step(claims, CLAIM_LINK,
                   (struct step){ STEP_SEED,
                                  keep(claims, path_join(claims->layout->guard.home, path)),
                                  json_string_value(text) });
    json_object_foreach (json_object_get(agent, "files"), path, text)
        claim_step(claims, CLAIM_AGENT, (struct step){ STEP_PLACE, path, json_string_value(text) });
    json_object_foreach (json_object_get(agent, "mounts"), path, text)
        claim_step(claims, CLAIM_AGENT,
                   (struct step){ STEP_READ_ONLY, path, json_string_value(text) });
}

static void claim_lent(struct claims *claims)
{
    const struct site *site = claims->site;
    struct guard *guard = &claims->layout->guard;
    if (site->ssh_socket) {
        claim_step(claims, CLAIM_LENT,
                   (struct step){ STEP_READ_ONLY, LENT_SSH_AGENT, site->ssh_socket });
        strv_add(&guard->sockets, LENT_SSH_AGENT);
    }
    char *program = site->policy->node_api ? file_sibling_program("cordon") : NULL;
    if (program && access(keep(claims, program), X_OK) == 0)
        claim_step(claims, CLAIM_AGENT, (struct step){ STEP_READ_ONLY, LENT_CORDON, program });
    if (!site->login_store)
        return;
    const json_t *login = json_object_get(site->policy->agent, "login");
    const char *link = json_get_string(login, "link");
    claim_step(claims, CLAIM_LENT, (struct step){ STEP_READ_WRITE, LENT_LOGIN, site->login_store });
    strv_add(&guard->login_names, json_get_string(login, "file"));
    (void)!json_to_strv(json_object_get(login, "beside"), &guard->login_names);
    if (link)
        claim_step(claims, CLAIM_LENT, (struct step){ STEP_LINK, link, "" });
}

static void claim_trust(struct claims *claims)
{
    scoped_strv struct strv paths = { 0 }, covers = { 0 };
    stores_find(&claims->site->policy->files, claims->site->image, &paths, &covers);
    claim_step(claims, CLAIM_TRUST, (struct step){ STEP_TRUST, TRUST_DIR, claims->site->trust });
    for (size_t i = 0; i < paths.len; i++)
        claim_step(claims, CLAIM_STORE,
                   (struct step){ STEP_STORE, keep(claims, xstrdup(paths.items[i])),
                                  keep(claims, xstrdup(covers.items[i])) });
}

static int compare_claims(const void *a, const void *b)
{
    const struct claim *x = a, *y = b;
    return layout_compare_paths(x->path, y->path) ?: (int)y->kind - (int)x->kind;
}

void claims_collect(struct claims *claims)
{
    const struct file_policy *files = &claims->site->policy->files;
    claim_all(claims, CLAIM_READ_ONLY, &files->read_only);
    claim_all(claims, CLAIM_READ_WRITE, &files->read_write);
    claim_all(claims, CLAIM_PROTECT, &files->protect);
    claim_all(claims, CLAIM_PROTECT, claims->site->policy_files);
    claim_all(claims, CLAIM_DENY, &files->deny);
    claim(claims, CLAIM_WORKDIR, files->workdir);
    for (size_t i = 0; i < files->link_names.len; i++)
        claim_step(
            claims, CLAIM_LINK,
            (struct step){ STEP_LINK, files->link_names.items[i], files->link_targets.items[i] });
    for (size_t i = 0; i < ARRAY_LEN(own_steps); i++)
        claim_step(claims, CLAIM_OWN, own_steps[i]);
    claim_account(claims);
    claim_agent(claims, claims->site->policy->agent);
    claim_lent(claims);
    if (claims->site->trust)
        claim_trust(claims);
    qsort(claims->list.data, claims->list.len / sizeof(struct claim), sizeof(struct claim),
          compare_claims);
}

void claims_free(struct claims *claims)
{
    buf_free(&claims->list);
    strv_free(&claims->texts);
}
