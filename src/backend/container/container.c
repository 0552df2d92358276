/* The outpost does nothing until it hears from the bridge, and the bridge says nothing until
 * `stream` is answered. So the container is started first, and looked over while it waits. */
#include "backend/container/container.h"

#include <fcntl.h>
#include <limits.h>
#include <poll.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "backend/container/delegation.h"
#include "backend/container/image.h"
#include "backend/container/options.h"
#include "backend/container/shares.h"
#include "base/alloc.h"
#include "base/clock.h"
#include "base/file.h"
#include "base/path.h"
#include "base/text.h"
#include "driver/objects.h"
#include "policy/policy.h"
#include "sandbox/messages.h"
#include "sandbox/procfs.h"

#define PID_FILE "pid"

enum {
    NODE_DIGITS = 12, /* of the hash that stands for the node in a container's name */
    GRACE_MS = 2000,  /* for the outpost to leave by itself */
    PATIENCE_MS = 20000,
    RETRY_MS = 100,
};

struct launch {
    const struct engine *engine;
    const struct conversation *talk;
    const struct backend_place *place;
    const json_t *mounts, *cgroups;
    const char *name, *image;
};

json_t *container_plan(const struct engine *engine, const struct conversation *talk,
                       const struct backend_place *place, const json_t *params, struct error *err)
{
    char node[DIGEST_SIZE];
    policy_digest(cursor_of(talk->directory), node);
    scoped_free char *name =
        xasprintf("cordon-%.*s-%s", NODE_DIGITS, text_after(node, "sha256:"), place->id);
    if (!shares_admit(json_object_get(params, "mounts"), err))
        return NULL;
    scoped_free char *image = image_provide(engine, talk->programs, talk->directory, err);
    json_t *cgroups = image ? delegation_plan(json_object_get(params, "limits"), name, err) : NULL;
    if (!cgroups)
        return NULL;
    scoped_json json_t *plan =
        json_pack("{s:s, s:s, s:o}", "engine", engine->program, "name", name, "cgroups", cgroups);
    if (!backend_note(place, NOTE_PLAN, plan, err))
        return NULL;
    return json_pack("{s:s, s:s, s:s, s:s}", "engine", engine_name(engine), "version",
                     engine->version, "container", name, "image", image);
}

/* Starting */

static bool compose(const struct launch *launch, struct strv *args, struct error *err)
{
    strv_add_words(args, ARGS("run", "--detach", "--interactive", "--rm"));
    strv_add_owned(args, xasprintf("--name=%s", launch->name));
    strv_add_owned(args, xasprintf("--label=cordon.node=%s", launch->talk->directory));
    strv_add_owned(args, xasprintf("--label=cordon.sandbox=%s", launch->place->id));
    if (launch->engine->kind == ENGINE_PODMAN)
        strv_add_owned(args, xasprintf("--pidfile=%s/" PID_FILE, launch->place->dir));
    /* A delegated group lies outside the one that a namespace of the engine's would begin at. */
    strv_add(args, json_object_size(launch->cgroups) ? "--cgroupns=host" : "--cgroupns=private");

    scoped_binds binds = { args, launch->place->dir };
    if (!options_add(launch->engine, launch->place->dir, args, err) ||
        !shares_offer(launch->mounts, launch->name, &binds, err) ||
        !delegation_make(launch->cgroups, &binds, err))
        return false;
    strv_add(args, "--entrypoint=" IMAGE_OUTPOST);
    strv_add(args, launch->image);
    strv_add(args, "--files");
    strv_add(args, SHARES_ROOT);
    return true;
}

static bool read_pid(const struct launch *launch, struct buf *text, struct error *err)
{
    if (launch->engine->kind == ENGINE_PODMAN) {
        scoped_free char *path = path_join(launch->place->dir, PID_FILE);
        return file_read(AT_FDCWD, path, NAME_MAX, text) ||
               fail_errno(err, "driver_failed", "cannot read %s", path);
    }
    struct engine_call call = {
        "find the container", ARGS("container", "inspect", "--format={{.State.Pid}}", launch->name),
        .ret_text = text
    };
    return engine_run(launch->engine, &call, err);
}

static json_t *name_outpost(const struct launch *launch, struct error *err)
{
    scoped_buf struct buf text = { 0 };
    if (!read_pid(launch, &text, err))
        return NULL;
    struct proc_stat outpost;
    scoped_free char *path = xasprintf("/proc/%ld/stat", strtol(text.data ?: "", NULL, 10));
    if (!proc_stat_read(AT_FDCWD, path, &outpost) || outpost.state == 'Z') {
        error_set(err, "driver_failed", "the container ended at once, or is not on this kernel");
        error_set_hint(err, "use a local engine, and a build of Cordon whose outpost is static");
        return NULL;
    }
    struct birth birth = { (uint64_t)outpost.pid, outpost.started };
    return objects_name((struct cursor){ (const char *)&birth, sizeof birth });
}

/* Gives a descriptor that turns readable once nothing more will be written to the stream, or -1.
 * Podman has handed the stream itself to the container; Docker's client must copy it. */
static int connect_stream(const struct launch *launch, const json_t *outpost, struct error *err)
{
    if (launch->engine->kind == ENGINE_DOCKER)
        return engine_start(launch->engine, ARGS("attach", "--sig-proxy=false", launch->name),
                            (int[]){ STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO }, err);
    int process = objects_watch(outpost);
    if (process < 0)
        error_set_errno(err, "driver_failed", "cannot watch the container");
    return process;
}

/* Gives the same. */
static int start(const struct launch *launch, int *ret_complaints, struct error *err)
{
    scoped_strv struct strv args = { 0 };
    if (!compose(launch, &args, err))
        return -1;
    const int *stream = launch->engine->kind == ENGINE_PODMAN ? &(int){ STDIN_FILENO } : NULL;
    struct engine_call call = { "start the container", (const char *const *)args.items, stream,
                                stream, .ret_complaints = ret_complaints };
    if (!engine_run(launch->engine, &call, err))
        return -1;
    while (waitpid(-1, NULL, WNOHANG) > 0) /* see staging_mount */
        continue;

    scoped_json json_t *outpost = name_outpost(launch, err);
    pid_t pid = (pid_t)json_get_integer(outpost, "init_pid");
    if (!outpost || !backend_note(launch->place, NOTE_OUTPOST, outpost, err) ||
        !shares_withdraw(launch->name, err) || !shares_verify(launch->mounts, pid, err) ||
        !delegation_admit(launch->cgroups, pid, err))
        return -1;
    return connect_stream(launch, outpost, err);
}

/* Removing */

/* The kernel ends a pid namespace with its first process, and the engine then removes the container
 * by itself. */
static bool release(const struct backend_place *place, const json_t *plan, struct error *err)
{
    scoped_json json_t *outpost = backend_recall(place, NOTE_OUTPOST);
    scoped_fd int process = objects_watch(outpost);
    if (objects_end(outpost) && poll(&(struct pollfd){ process, POLLIN }, 1, PATIENCE_MS) <= 0)
        return fail(err, "driver_failed", "the container's processes do not end");
    return shares_withdraw(json_get_string(plan, "name"), err) &&
           delegation_remove(json_object_get(plan, "cgroups"), err);
}

/* An engine that is removing it already refuses, until it has. */
static bool have_removed(const struct engine *engine, const char *name, struct error *err)
{
    const char *const *for_podman = ARGS("rm", "--force", "--ignore", name);
    const char *const *for_docker = ARGS("rm", "--force", name);
    struct engine_call call = { "remove the container",
                                engine->kind == ENGINE_PODMAN ? for_podman : for_docker };
    int64_t deadline = clock_ms(CLOCK_MONOTONIC) + PATIENCE_MS;
    while (!engine_run(engine, &call, err))
        if (clock_ms(CLOCK_MONOTONIC) > deadline || poll(NULL, 0, RETRY_MS) < 0)
            return false;
    return true;
}

/* With the engine that made it, whichever is wanted now. One that is gone took its containers. */
static bool remove_as_planned(const struct backend_place *place, const json_t *plan,
                              struct error *err)
{
    const char *name = json_get_string(plan, "name");
    scoped_engine engine = { 0 };
    if (!name || !engine_identify(json_get_string(plan, "engine") ?: "", &engine))
        return true;
    /* Twice, since a container that was never named can be ended only by the engine. */
    struct error early;
    bool released = release(place, plan, &early);
    return (access(engine.program, X_OK) < 0 || have_removed(&engine, name, err)) &&
           (released || release(place, plan, err));
}

bool container_remove(const struct backend_place *place, struct error *err)
{
    scoped_json json_t *plan = backend_recall(place, NOTE_PLAN);
    return remove_as_planned(place, plan, err);
}

/* Running */

static bool copy_to_log(int complaints)
{
    char text[PIPE_BUF];
    ssize_t got = read(complaints, text, sizeof text);
    return got > 0 && file_write_fd(STDERR_FILENO, text, (size_t)got);
}

static void await_end(int writer, int complaints)
{
    struct pollfd events[] = { { complaints, POLLIN },
                               { writer, POLLIN },
                               { STDIN_FILENO, POLLRDHUP } };
    while (poll(events, ARRAY_LEN(events), -1) > 0 && !events[2].revents) {
        if (!events[0].revents)
            return;
        if (!copy_to_log(complaints))
            events[0].fd = -1;
    }
    poll(&events[1], 1, GRACE_MS);
}

/* It keeps the plan, since a `destroy` may take the notes at any time. */
bool container_run(const struct engine *engine, const struct conversation *talk,
                   const struct backend_place *place, const json_t *mounts, struct error *err)
{
    scoped_json json_t *plan = backend_recall(place, NOTE_PLAN);
    scoped_json json_t *details = backend_recall(place, "details");
    struct launch launch = { engine,
                             talk,
                             place,
                             mounts,
                             json_object_get(plan, "cgroups"),
                             json_get_string(plan, "name"),
                             json_get_string(details, "image") };
    if (!launch.name || !launch.image)
        return fail(err, "driver_failed", "cannot read the notes in %s", place->dir);

    struct error later;
    scoped_fd int complaints = -1;
    scoped_fd int writer = start(&launch, &complaints, err);
    if (writer < 0) {
        /* Before the answer, or the container would read what the node says next. */
        if (!remove_as_planned(place, plan, &later))
            fprintf(stderr, "%s\n", later.message);
        return false;
    }
    backend_begin_stream(talk);
    await_end(writer, complaints);
    shutdown(STDIN_FILENO, SHUT_RDWR); /* the engine's monitor has it open too */
    if (!release(place, plan, &later))
        fprintf(stderr, "%s\n", later.message);
    return true;
}
