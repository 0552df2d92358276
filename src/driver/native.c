/* The native driver: namespaces on this host, built by cordon-init. */
#include "driver/native.h"

#include <fcntl.h>
#include <poll.h>
#include <string.h>
#include <sys/socket.h>

#include "base/alloc.h"
#include "base/helper.h"
#include "base/path.h"
#include "base/wire.h"
#include "driver/cgroups.h"
#include "driver/idmap.h"
#include "driver/layout.h"
#include "driver/objects.h"
#include "driver/usage.h"
#include "sandbox/messages.h"
#include "sandbox/privilege.h"
#include "sandbox/remedy.h"

struct native_place {
    struct place place;
    struct wire init;
    int mount_table; /* signals any change to the host's mounts since init copied them */
    uint32_t user, group;
    struct layout_step *built; /* in the layout's order, with strings of their own */
    size_t built_count;
    json_t *objects; /* once init has been heard, and until they are handed on */
};

static struct native_place *native(struct place *place)
{
    return (struct native_place *)place;
}

static void place_free(struct place *place)
{
    struct native_place *self = native(place);
    if (!self)
        return;
    close_fd(&place->link);
    close_fd(&place->lifeline);
    close_fd(&self->mount_table);
    wire_close(&self->init);
    cgroups_remove(self->objects);
    json_decref(self->objects);
    for (size_t i = 0; i < self->built_count; i++) {
        free((char *)self->built[i].step.path);
        free((char *)self->built[i].step.text);
    }
    free(self->built);
    free(self);
}

static bool start_init(struct native_place *self, struct error *err)
{
    static struct wire template = { .fd = -1 };
    bool fresh;
    if (!helper_ensure_template(&template, "cordon-init", &fresh, err))
        return false;

    int driver[2] = { -1, -1 }, link[2] = { -1, -1 }, lifeline[2] = { -1, -1 };
    self->mount_table = open("/proc/self/mountinfo", O_RDONLY | O_CLOEXEC);
    bool started = self->mount_table >= 0 &&
                   socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, driver) == 0 &&
                   socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, link) == 0 &&
                   pipe2(lifeline, O_CLOEXEC) == 0;
    self->init.fd = driver[1];
    self->place = (struct place){ link[1], lifeline[1] };

    int theirs[INIT_FDS] = {
        [INIT_DRIVER] = driver[0], [INIT_SUPERVISOR] = link[0], [INIT_LIFELINE] = lifeline[0]
    };
    if (!started) {
        for (size_t i = 0; i < INIT_FDS; i++)
            close_fd(&theirs[i]);
        return fail_errno(err, "sandbox_failed", "cannot make the wires to a sandbox");
    }
    bool root = geteuid() == 0;
    wire_queue(&template, 0,
               NUMBERS(self->user, self->group, root ? HOST_ID_WORKLOAD : geteuid(),
                       root ? HOST_ID_WORKLOAD : getegid()),
               theirs, INIT_FDS);
    wire_drain(&template);
    return true;
}

/* Root's init is no longer root, and could neither reach root's files nor map their owner. */
static int clone_for_root(const struct layout_step *entry, struct error *err)
{
    const struct step *step = &entry->step;
    int id_map = entry->as_owner ? idmap_for_owner(entry->id.owner, entry->id.group) : -1;
    if (entry->as_owner && id_map < 0) {
        remedy_for_namespaces(err, errno);
        return -1;
    }
    int tree = view_clone_tree(step->text, step->kind, id_map);
    /* Without the mapping, what is only read is still there as far as anyone may read it. */
    if (tree < 0 && id_map >= 0 && step->kind == STEP_READ_ONLY && !entry->overlaid)
        tree = view_clone_tree(step->text, step->kind, -1);
    if (tree < 0 && id_map >= 0)
        remedy_for_idmap(err, errno, step->text);
    else if (tree < 0)
        error_set_errno(err, "mount_failed", "cannot put %s into the sandbox", step->text);
    return tree;
}

static bool send_step(struct native_place *self, const struct layout_step *entry, struct error *err)
{
    bool by_us = geteuid() == 0 && step_is_from_host(&entry->step);
    int tree = by_us ? clone_for_root(entry, err) : -1;
    if (by_us && tree < 0)
        return false;
    scoped_buf struct buf body = { 0 };
    buf_put_step(&body, &entry->step);
    wire_queue(&self->init, INIT_STEP, buf_view(&body), &tree, by_us);
    return true;
}

static bool build_ahead(struct native_place *self, const struct layout *like, bool common,
                        struct error *err)
{
    self->built = xcalloc(like->count, sizeof *self->built);
    const char *left_out = NULL; /* what is beneath a step cannot come before it */
    for (const struct layout_step *entry = like->steps; entry < like->steps + like->count;
         entry++) {
        if (left_out && path_within(entry->step.path, left_out))
            continue;
        if (entry->transient || (common && !entry->common)) {
            left_out = entry->step.path;
            continue;
        }
        if (!send_step(self, entry, err))
            return false;
        struct layout_step *copy = &self->built[self->built_count++];
        *copy = *entry;
        copy->step.path = xstrdup(entry->step.path);
        copy->step.text = xstrdup(entry->step.text);
    }
    wire_queue(&self->init, INIT_PREPARE, NUMBERS(like->watch_execs && !common), NULL, 0);
    wire_drain(&self->init); /* if init has failed, it has told the supervisor why */
    return true;
}

struct place *native_begin(const struct layout *layout, struct error *err)
{
    struct native_place *self = xnew(struct native_place);
    *self = (struct native_place){ { -1, -1 }, { .fd = -1 }, -1, layout->user, layout->group };
    if (start_init(self, err))
        return &self->place;
    place_free(&self->place);
    return NULL;
}

static struct place *prepare(const struct layout *like, bool common, struct error *err)
{
    struct place *place = native_begin(like, err);
    if (place && !build_ahead(native(place), like, common, err))
        place_free(move_ptr(&place));
    return place;
}

static bool same_step(const struct layout_step *a, const struct layout_step *b)
{
    return a->step.kind == b->step.kind && a->as_owner == b->as_owner &&
           memcmp(&a->id, &b->id, sizeof a->id) == 0 && strcmp(a->step.path, b->step.path) == 0 &&
           strcmp(a->step.text, b->step.text) == 0;
}

/* Whatever was built ahead must be in the layout, with the very same files behind it, and nothing
 * that remains may come to lie on top of it. So a spare adds nothing to the policy. */
static bool fits(struct place *place, const struct layout *layout)
{
    struct native_place *self = native(place);
    struct pollfd changes[] = { { self->init.fd, POLLRDHUP }, { self->mount_table, POLLPRI } };
    if (self->mount_table < 0 || poll(changes, ARRAY_LEN(changes), 0) != 0) {
        close_fd(&self->mount_table); /* it signals only once */
        return false;
    }
    size_t matched = 0;
    for (size_t i = 0; i < layout->count && matched < self->built_count; i++) {
        if (same_step(&layout->steps[i], &self->built[matched]))
            matched++;
        else if (path_within(self->built[matched].step.path, layout->steps[i].step.path))
            return false;
    }
    return matched == self->built_count && self->user == layout->user &&
           self->group == layout->group;
}

static json_t *await_birth(struct native_place *self)
{
    struct frame frame;
    bool born = wire_wait(&self->init, &frame) && frame.type == INIT_BORN;
    return born ? objects_name(frame.body) : NULL;
}

/* Runtimes size their heaps and thread pools by their cgroup's files, so the workload gets those,
 * read-only. They go on top of whatever the policy grants of the host's hierarchy. */
static bool apply_limits(struct native_place *self, const struct layout *layout, struct error *err)
{
    scoped_strv struct strv views = { 0 };
    self->objects = await_birth(self);
    if (!self->objects)
        return true; /* init has gone, and has told the supervisor why */
    if (!cgroups_make(layout->limits, self->objects, &self->init, &views, err))
        return false;
    for (size_t i = 0; i < views.len; i += 2) {
        struct layout_step view = { { STEP_READ_ONLY, views.items[i], views.items[i + 1] } };
        if (!send_step(self, &view, err))
            return false;
    }
    return true;
}

static bool attach(struct place *place, const struct layout *layout, struct error *err)
{
    struct native_place *self = native(place);
    for (size_t i = 0, matched = 0; i < layout->count; i++) {
        if (matched < self->built_count && same_step(&layout->steps[i], &self->built[matched]))
            matched++;
        else if (!send_step(self, &layout->steps[i], err))
            return false;
    }
    if (cgroups_needed(layout->limits) && !apply_limits(self, layout, err))
        return false;
    scoped_buf struct buf body = { 0 };
    buf_put_u32(&body, layout->watch_execs);
    buf_put_string(&body, layout->digest);
    buf_put_guard(&body, &layout->guard);
    wire_queue(&self->init, INIT_SEAL, buf_view(&body), NULL, 0);
    wire_drain(&self->init);
    return true;
}

static json_t *name_objects(struct place *place)
{
    return move_ptr(&native(place)->objects) ?: await_birth(native(place));
}

static json_t *protections(const struct layout *layout)
{
    return json_pack("{s:[sssssss], s:i, s:b, s:b, s:[], s:i, s:I}", "namespaces", "user", "mount",
                     "pid", "network", "ipc", "uts", "cgroup", "landlock_abi", layout->landlock_abi,
                     "seccomp", true, "no_new_privs", true, "capabilities", "user", layout->user,
                     "host_user", (json_int_t)(geteuid() ?: HOST_ID_WORKLOAD));
}

static void account_env(const struct layout *layout, struct strv *env)
{
    strv_add_owned(env, xasprintf("HOME=%s", layout->guard.home));
    strv_add_owned(env, xasprintf("USER=%s", layout->user_name));
    strv_add_owned(env, xasprintf("LOGNAME=%s", layout->user_name));
}

const struct driver native_driver = {
    .lay_out = layout_new,
    .layout_free = layout_free,
    .protections = protections,
    .account_env = account_env,
    .prepare = prepare,
    .fits = fits,
    .attach = attach,
    .place_free = place_free,
    .name_objects = name_objects,
    .watch = objects_watch,
    .end_orphan = objects_end,
    .usage = usage_measure,
    .remains = objects_remains,
};
