/* Settles the paths that the layers list against the disk, and joins them with the project and the
 * driver's baseline. */
#include <string.h>

#include "base/alloc.h"
#include "base/path.h"
#include "base/text.h"
#include "compiler/compilation.h"
#include "compiler/image.h"
#include "compiler/placement.h"

/* Whoever reaches one of these can start a container with the whole machine in it. */
static const char *const runtime_sockets[] = {
    "/docker.sock",    "/docker.raw.sock", "/dockershim.sock",       "/cri-dockerd.sock",
    "/podman.sock",    "/containerd.sock", "/containerd.sock.ttrpc", "/crio.sock",
    "/buildkitd.sock", "/lxd/unix.socket", "/incus/unix.socket",     "/libvirt-sock",
};

static const char *const list_names[] = {
    [LIST_READ_ONLY] = "read_only",
    [LIST_READ_WRITE] = "read_write",
    [LIST_DENY] = "deny",
};

struct entry {
    const struct listed_path *listed;
    struct source *source;
    struct trail trail;
    bool grants; /* false if it may only take away: a deny, locked out, or a workload's to steer */
};

struct entries {
    struct entry *items;
    size_t len;
};

static void entries_free(struct entries *entries)
{
    for (size_t i = 0; i < entries->len; i++)
        trail_free(&entries->items[i].trail);
    free(entries->items);
}

static const char *holder_in(const struct strv *dirs, const char *path)
{
    strv_foreach (dir, dirs)
        if (path_within(path, dir))
            return dir;
    return NULL;
}

bool grants_overlap(const struct strv *paths, const char *real)
{
    strv_foreach (path, paths)
        if (path_within(real, path) || path_within(path, real))
            return true;
    return false;
}

/* On a driver that shares no files a `deny` is kept as it was written, and may pass a link here. */
bool grants_withhold(struct compilation *c, const char *real)
{
    scoped_strv struct strv denied = { 0 };
    strv_foreach (path, &c->files.deny) {
        scoped_trail struct trail trail = resolve(&c->resolver, "/", path);
        strv_add(&denied, trail.real);
    }
    return grants_overlap(&denied, real) || grants_overlap(&c->files.deny, real) ||
           grants_overlap(&c->own_dirs, real);
}

bool grants_exposed(const struct compilation *c, const char *real)
{
    return holder_in(&c->exposed, real);
}

const char *grants_planted_link(const struct compilation *c, const struct trail *trail)
{
    strv_foreach (link, &trail->links)
        if (grants_exposed(c, link))
            return link;
    return NULL;
}

bool grants_tainted(const struct compilation *c, const struct trail *trail)
{
    return grants_exposed(c, trail->real) || grants_planted_link(c, trail);
}

void grants_keep_links(struct compilation *c, const struct trail *trail)
{
    for (size_t i = 0; i < trail->links.len; i++)
        if (!grants_exposed(c, trail->links.items[i]))
            json_object_set_new_nocheck(c->links, trail->links.items[i],
                                        json_string_nocheck(trail->targets.items[i]));
}

static void remove_if(struct strv *list, bool (*unwanted)(const char *item, const void *context),
                      const void *context)
{
    size_t kept = 0;
    for (size_t i = 0; i < list->len; i++) {
        if (unwanted(list->items[i], context))
            free(list->items[i]);
        else
            list->items[kept++] = list->items[i];
    }
    if (list->items)
        list->items[list->len = kept] = NULL;
}

static bool is_same(const char *item, const void *path)
{
    return strcmp(item, path) == 0;
}

static bool is_held(const char *item, const void *dirs)
{
    return holder_in(dirs, item);
}

static void grant(struct file_policy *files, const char *path, bool writable)
{
    remove_if(writable ? &files->read_only : &files->read_write, is_same, path);
    strv_add(writable ? &files->read_write : &files->read_only, path);
}

void grants_add_unless_listed(struct file_policy *files, const char *path, bool writable)
{
    if (!strv_contains(&files->read_only, path) && !strv_contains(&files->read_write, path))
        strv_add(writable ? &files->read_write : &files->read_only, path);
}

/* The layer whose lock keeps an entry from giving anything, or NULL. */
static const char *entry_locked_by(const struct compilation *c, const struct entry *entry)
{
    bool opens_project = entry->listed->list == LIST_READ_WRITE &&
                         path_within(entry->trail.real, c->repository.root);
    return entry->source->files_locked_by
               ?: opens_project ? entry->source->project_locked_by
                                : NULL;
}

/* What this host has at a path of the driver's says nothing, so that is taken for a directory. */
static struct trail look_up(struct compilation *c, const char *path)
{
    struct trail trail = resolve(&c->resolver, "/", path);
    scoped_free char *clean = c->placement.is_apart ? path_clean("/", path) : NULL;
    if (!clean || !placement_is_foreign(c, clean) || !placement_is_foreign(c, trail.real))
        return trail;
    trail_free(&trail);
    return (struct trail){ move_ptr(&clean), { .st_mode = S_IFDIR } };
}

static struct entry *add_entry(struct entries *entries, const struct listed_path *listed,
                               struct source *source, struct trail trail)
{
    entries->items = xreallocarray(entries->items, entries->len + 1, sizeof(struct entry));
    entries->items[entries->len] = (struct entry){ listed, source, trail };
    return &entries->items[entries->len++];
}

/* What a file around a checkout takes away from it, it takes from a worktree made for the run. */
static void repeat_in_worktree(struct compilation *c, struct entries *entries, struct entry entry)
{
    scoped_free char *origin = json_to_bytes(json_object_get(c->request, "worktree_of"));
    const char *real = entry.trail.real, *inside = origin ? path_below(real, origin) : NULL;
    if (!inside || entry.source->trust == SOURCE_CHOSEN || entry.listed->list == LIST_READ_WRITE ||
        path_within(entry.source->base, c->repository.root))
        return;
    scoped_free char *twin = path_clean(c->repository.root, inside);
    add_entry(entries, entry.listed, entry.source, look_up(c, twin));
}

static bool resolve_entries(struct compilation *c, struct entries *entries)
{
    for (struct source *source = c->sources; source < c->sources + c->source_count; source++) {
        for (size_t i = 0; i < source->layer.path_count; i++) {
            const struct listed_path *listed = &source->layer.paths[i];
            if (entries->len >= LAYER_MAX_PATHS)
                return fail_at(c->err, &listed->at, "list the directories that hold them",
                               "the policies together list more than %d paths", LAYER_MAX_PATHS);
            scoped_free char *path = caller_expand(c, source->base, listed->text);
            if (listed->list == LIST_READ_ONLY && image_provides(c, path))
                continue;
            if (listed->list == LIST_READ_WRITE && image_provides(c, path))
                return fail_at(c->err, &listed->at, "remove it, or build the change into the image",
                               "`%s` is the image's, which is never writable", listed->text);
            struct entry *entry = add_entry(entries, listed, source, look_up(c, path));
            entry->grants = source->trust == SOURCE_CHOSEN && listed->list != LIST_DENY &&
                            !entry_locked_by(c, entry);
            if (entry->grants && listed->list == LIST_READ_WRITE &&
                !file_policy_is_private(&c->files, entry->trail.real))
                strv_add(&c->exposed, entry->trail.real);
            repeat_in_worktree(c, entries, *entry);
        }
    }
    for (struct entry *entry = entries->items; entry < entries->items + entries->len; entry++)
        entry->grants = entry->grants && !grants_planted_link(c, &entry->trail);
    return true;
}

/* Between layers the later one decides, and a deny always does. Within one, it is a mistake. */
static bool check_consistent(struct compilation *c, const struct entries *entries,
                             const struct entry *entry)
{
    const struct listed_path *listed = entry->listed;
    for (const struct entry *other = entries->items; other < entries->items + entries->len;
         other++) {
        if (other->source != entry->source || other->listed->list == listed->list)
            continue;
        if (other->listed->list == LIST_DENY && path_within(entry->trail.real, other->trail.real))
            return fail_at(c->err, &listed->at, "a deny always wins: remove one of the two",
                           "`%s` is in %s, but line %u denies `%s`", listed->text,
                           list_names[listed->list], other->listed->at.line, other->listed->text);
        if (other < entry && other->grants && strcmp(entry->trail.real, other->trail.real) == 0)
            return fail_at(c->err, &listed->at, "keep it in one of the two lists",
                           "`%s` is in %s, but line %u has it in %s", listed->text,
                           list_names[listed->list], other->listed->at.line,
                           list_names[other->listed->list]);
    }
    return true;
}

bool grants_is_runtime_socket(const char *path)
{
    for (size_t i = 0; i < ARRAY_LEN(runtime_sockets); i++)
        if (text_ends_with(path, runtime_sockets[i]))
            return true;
    return false;
}

static bool check_grantable(struct compilation *c, const struct entry *entry)
{
    const struct listed_path *listed = entry->listed;
    const char *real = entry->trail.real;
    if (grants_is_runtime_socket(real) || grants_is_runtime_socket(listed->text))
        return fail_at_as(c->err, "grant_refused", &listed->at, "remove it",
                          "`%s` is a container runtime's socket, which gives the whole machine",
                          listed->text);
    if (holder_in(&c->own_dirs, real))
        return fail_at_as(c->err, "grant_refused", &listed->at, "remove it",
                          "`%s` is among Cordon's own files", listed->text);
    if (listed->list == LIST_READ_WRITE && strcmp(real, "/") == 0)
        return fail_at(c->err, &listed->at, "list the directories that the workload writes",
                       "`/` is never writable");
    if (S_ISLNK(entry->trail.st.st_mode))
        return fail_at(c->err, &listed->at, "mend the links, or remove it",
                       "`%s` leads through a loop of symbolic links", listed->text);
    if (c->merged.settings[SETTING_HARD_REQUIREMENT].value && !entry->trail.st.st_mode &&
        !file_policy_is_private(&c->files, real))
        return fail_at_as(c->err, "path_missing", &listed->at,
                          "create it, remove it, or set landlock.compatibility to best_effort",
                          "`%s` does not exist, and the policy says hard_requirement",
                          listed->text);
    return true;
}

static bool apply_grant(struct compilation *c, const struct entries *entries,
                        const struct entry *entry)
{
    if (!check_consistent(c, entries, entry) || !check_grantable(c, entry))
        return false;
    const char *real = entry->trail.real;
    bool writable = entry->listed->list == LIST_READ_WRITE;
    grant(&c->files, real, writable);
    grants_keep_links(c, &entry->trail);
    if (writable)
        strv_add(&c->lifted, real);
    /* Nearly every policy for OpenShell lists those two, which only its images have. */
    if (!entry->trail.st.st_mode && !path_within(real, c->repository.root) &&
        !file_policy_is_private(&c->files, real) && !path_within(real, "/app") &&
        !path_within(real, "/sandbox"))
        caller_notice(c, "%s:%u: %s does not exist, so it is not shared", entry->listed->at.file,
                      entry->listed->at.line, real);
    if (strcmp(real, c->files.home) == 0)
        caller_notice(c, "%s:%u: the sandbox has a home of its own; list what it needs from yours",
                      entry->listed->at.file, entry->listed->at.line);
    return true;
}

/* The link is hidden along with its target. Links further up only have to stay as they are. */
static void deny(struct compilation *c, const struct trail *trail)
{
    strv_add(&c->files.deny, trail->real);
    if (trail->leaf)
        strv_add(&c->files.deny, trail->leaf);
    protect_links(c, trail);
}

/* A workload can make a subdirectory a repository, and so change what `./` means in it. */
static void deny_for_enclosing(struct compilation *c, const char *text)
{
    for (char *next = gitrepo_enclosing(c, c->repository.root); next;) {
        scoped_free char *outer = next;
        scoped_trail struct trail trail = resolve(&c->resolver, outer, text);
        if (path_within(trail.real, c->repository.root) &&
            !path_within(c->files.workdir, trail.real))
            deny(c, &trail);
        next = gitrepo_enclosing(c, outer);
    }
}

static bool apply_deny(struct compilation *c, const struct entry *entry)
{
    if (path_within(c->files.workdir, entry->trail.real))
        return fail_at(c->err, &entry->listed->at, "deny what is inside it, or run elsewhere",
                       "denying `%s` would hide the working directory", entry->listed->text);
    if (strcmp(entry->trail.real, "/proc") == 0 || path_within(entry->trail.real, "/dev"))
        return fail_at(c->err, &entry->listed->at, "remove it: nothing of the host's is in there",
                       "a sandbox needs its own `%s`", entry->listed->text);
    deny(c, &entry->trail);
    if (entry->listed->text[0] == '.' && entry->source->trust == SOURCE_CHOSEN)
        deny_for_enclosing(c, entry->listed->text);
    return true;
}

/* Whether a file around the project lists a directory of its own that holds the project. */
static bool holds_project(const struct compilation *c, const struct entry *entry)
{
    return entry->source->trust != SOURCE_CHOSEN &&
           path_within(entry->trail.real, entry->source->base) &&
           path_within(c->repository.root, entry->trail.real);
}

/* An entry that cannot be trusted to give anything is satisfied by what is given already. To list
 * a socket is to open it, so whatever is or may become one is protected instead. */
static bool apply_narrowing(struct compilation *c, const struct entry *entry)
{
    const struct trail *trail = &entry->trail;
    const struct listed_path *listed = entry->listed;
    enum file_access access = file_policy_access(&c->files, trail->real);
    if (listed->list == LIST_READ_ONLY) {
        protect_links(c, trail);
        if (access == FILE_WRITABLE && S_ISDIR(trail->st.st_mode))
            grant(&c->files, trail->real, false);
        else if (access == FILE_WRITABLE)
            strv_add(&c->files.protect, trail->real);
        if (holds_project(c, entry) &&
            file_policy_access(&c->files, c->repository.root) == FILE_WRITABLE)
            grant(&c->files, c->repository.root, false);
    }
    if (access >= (listed->list == LIST_READ_ONLY ? FILE_READABLE : FILE_WRITABLE))
        return true;
    if (entry->source->trust != SOURCE_CHOSEN) {
        if (!file_policy_is_private(&c->files, trail->real))
            strv_add(&entry->source->left_out, list_names[listed->list]);
        return true;
    }
    if (entry_locked_by(c, entry)) {
        scoped_free char *what = xasprintf("`%s` in %s", listed->text, list_names[listed->list]);
        return layer_refuse_locked(entry_locked_by(c, entry),
                                   entry->source->files_locked_by ? SECTION_FILES : SECTION_PROFILE,
                                   &listed->at, what, c->err);
    }
    return fail_at_as(c->err, "grant_refused", &listed->at,
                      "if you made that link, list the path that it leads to as well",
                      "`%s` leads to %s through the link %s, which a workload could have made",
                      listed->text, trail->real, grants_planted_link(c, trail));
}

static bool grant_project(struct compilation *c)
{
    const char *root = c->repository.root;
    if (!c->workdir_grantable || c->merged.settings[SETTING_WITHOUT_WORKDIR].value)
        return true;
    if (holder_in(&c->own_dirs, c->files.workdir)) {
        error_set(c->err, "workdir_refused", "the working directory %s is among Cordon's own files",
                  c->files.workdir);
        return fail_hint(c->err, "change to a project's directory first");
    }
    grants_add_unless_listed(&c->files, root, !c->merged.settings[SETTING_READ_ONLY].value);
    return true;
}

/* They are as writable as the project turned out to be. */
static void grant_git_dirs(struct compilation *c)
{
    const struct repository *repository = &c->repository;
    enum file_access project = file_policy_access(&c->files, repository->root);
    if (!repository->git_dir || project == FILE_HIDDEN ||
        path_within(repository->common_dir, repository->root))
        return;
    if (c->placement.is_apart)
        caller_notice(c, "Git will not work: .git leads to %s, and only the project is copied",
                      repository->common_dir);
    else if (repository->vouched)
        grants_add_unless_listed(&c->files, repository->common_dir, project == FILE_WRITABLE);
    else if (file_policy_access(&c->files, repository->common_dir) == FILE_HIDDEN)
        caller_notice(c,
                      "Git will not work: .git leads to %s, which does not name this project as "
                      "its own; try `git worktree repair`, or list it in read_write",
                      repository->common_dir);
}

bool grants_lend_file(struct compilation *c, const struct trail *trail)
{
    if (!S_ISREG(trail->st.st_mode) || grants_planted_link(c, trail) ||
        holder_in(&c->own_dirs, trail->real) || holder_in(&c->files.deny, trail->real) ||
        file_policy_access(&c->files, trail->real) != FILE_HIDDEN)
        return false;
    grants_add_unless_listed(&c->files, trail->real, false);
    return true;
}

/* Without it, ssh would ask about every host that the agent is to sign in to. */
static void grant_known_hosts(struct compilation *c)
{
    if (!c->merged.settings[SETTING_SSH_AGENT].value)
        return;
    scoped_trail struct trail trail = resolve(&c->resolver, c->files.home, ".ssh/known_hosts");
    if (grants_lend_file(c, &trail))
        grants_keep_links(c, &trail);
}

static void name_layer(struct compilation *c, const char *path, const struct source *source)
{
    c->path_layers = c->path_layers ?: json_object();
    json_object_set_new(c->path_layers, path, json_string(source->layer.name));
}

/* So that a refusal can say whose rule it was, and `policy show` whose grant. */
static void name_layers(struct compilation *c, const struct entries *entries)
{
    for (const struct source *at = c->sources; at < c->sources + c->source_count; at++)
        if (at->layer.settings[SETTING_READ_ONLY].value)
            name_layer(c, c->repository.root, at);
    for (const struct entry *at = entries->items; at < entries->items + entries->len; at++)
        if (at->listed->list != LIST_READ_WRITE || at->grants)
            name_layer(c, at->trail.real, at->source);
}

static bool grant_baseline(struct compilation *c, const struct entries *entries)
{
    scoped_strv struct strv read_only = { 0 };
    for (const struct entry *at = entries->items; at < entries->items + entries->len; at++)
        if (at->listed->list == LIST_READ_ONLY && !at->grants)
            strv_add(&read_only, at->trail.real);
    return placement_grant_baseline(c, &read_only);
}

static bool apply_entries(struct compilation *c)
{
    scoped(entries_free) struct entries entries = { 0 };
    placement_expose_baseline(c);
    if (!resolve_entries(c, &entries))
        return false;
    name_layers(c, &entries);
    for (size_t i = 0; i < entries.len; i++)
        if (entries.items[i].grants && !apply_grant(c, &entries, &entries.items[i]))
            return false;
    if (!grant_project(c) || !grant_baseline(c, &entries))
        return false;

    for (size_t i = 0; i < entries.len; i++) {
        const struct entry *entry = &entries.items[i];
        if (!entry->grants && entry->listed->list != LIST_DENY && !apply_narrowing(c, entry))
            return false;
    }
    grant_git_dirs(c);
    if (!c->placement.is_apart)
        grant_known_hosts(c);
    for (size_t i = 0; i < entries.len; i++)
        if (entries.items[i].listed->list == LIST_DENY && !apply_deny(c, &entries.items[i]))
            return false;
    return true;
}

bool grants_settle(struct compilation *c)
{
    const char *dirs[] = { c->dirs->config, c->dirs->state, c->dirs->run };
    struct trail own[ARRAY_LEN(dirs)];
    for (size_t i = 0; i < ARRAY_LEN(own); i++) {
        own[i] = resolve(&c->resolver, "/", dirs[i]);
        strv_add(&c->own_dirs, own[i].real);
    }
    bool settled = apply_entries(c);
    /* A link on the way to them must stay, or the next node would read the workload's files. */
    for (size_t i = 0; i < ARRAY_LEN(own); i++) {
        protect_links(c, &own[i]);
        trail_free(&own[i]);
    }
    return settled;
}

/* A link inside a grant is there to be seen. The others have to be made. */
static void list_links(struct compilation *c)
{
    struct file_policy *files = &c->files;
    const char *link;
    const json_t *target;
    json_object_foreach (c->links, link, target)
        if (file_policy_access(files, link) == FILE_HIDDEN && !holder_in(&files->deny, link) &&
            !file_policy_is_private(files, link))
            strv_add(&files->link_names, link);
    strv_sort_unique(&files->link_names);
    strv_foreach (name, &files->link_names)
        strv_add(&files->link_targets, json_get_string(c->links, name));
}

void grants_finish(struct compilation *c)
{
    struct file_policy *files = &c->files;
    strv_foreach (dir, &c->own_dirs)
        if (file_policy_access(files, dir) != FILE_HIDDEN)
            strv_add(&files->deny, dir);
    strv_sort_unique(&files->deny);

    struct strv *lists[] = { &files->read_only, &files->read_write, &files->protect,
                             &files->git_dirs };
    for (size_t i = 0; i < ARRAY_LEN(lists); i++) {
        remove_if(lists[i], is_held, &files->deny);
        strv_sort_unique(lists[i]);
    }
    if (!c->placement.is_apart)
        list_links(c);

    strv_foreach (path, &c->lifted) {
        const char *protected = holder_in(&files->protect, path);
        if (protected)
            caller_notice(c, "%s stays read-only, because %s is protected", path, protected);
    }
}
