/* cordon-driver-microvm: a guest kernel for each sandbox, under QEMU. See docs/drivers.md.
 *
 *     this process ── console ──▶ warden ─┬─ QEMU ── cordon-guest ── cordon-outpost
 *                                         └─ two file servers
 *
 * QEMU has the stream itself, so nothing is copied here. The guest lasts as long as the
 * conversation that asked for the stream. */
#include <poll.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "backend/backend.h"
#include "backend/microvm/boot.h"
#include "backend/microvm/console.h"
#include "backend/microvm/jail.h"
#include "backend/microvm/warden.h"
#include "base/path.h"
#include "driver/objects.h"
#include "driver/usage.h"
#include "sandbox/privilege.h"

enum {
    END_PATIENCE_MS = 50000,
};

/* What the calls of one conversation have worked out. */
static struct {
    struct machine machine;
    char *boot;
    json_t *mounts;
} order;

static const char *accelerator(void)
{
    return order.machine.kvm ? "kvm" : "tcg";
}

static json_t *capabilities(struct conversation *talk, struct error *err)
{
    json_t *result = json_pack("{s:s, s:b, s:[sssss]}", "os", "linux", "shares_files", true,
                               "enforces", "cpu", "memory", "pids", "image", "review");
    struct error missing;
    if (!machine_find(talk->options, &order.machine, &missing)) {
        json_object_set_new(result, "unavailable", json_from_error(&missing));
        return result;
    }
    json_object_set_new(result, "protections",
                        json_pack("{s:s, s:s, s:o, s:b, s:b}", "hypervisor", "qemu", "accelerator",
                                  accelerator(), "guest_kernel", json_escaped(order.machine.kernel),
                                  "hypervisor_seccomp", true, "network_device", false));
    return result;
}

static json_t *create(struct conversation *talk, const struct backend_place *place,
                      const json_t *params, struct error *err)
{
    struct machine *machine = &order.machine;
    machine_fit(machine, json_object_get(params, "limits"));
    order.mounts = json_incref(json_object_get(params, "mounts"));
    order.boot = boot_prepare(machine, talk->directory, talk->programs, err);
    if (!order.boot)
        return NULL;
    return json_pack("{s:s, s:o, s:I, s:I}", "accelerator", accelerator(), "kernel",
                     json_escaped(machine->kernel), "cpus", (json_int_t)machine->cpus,
                     "memory_bytes", (json_int_t)machine->memory_bytes);
}

/* Should this process die before the warden is noted, the console closes and ends it. */
static bool start_guest(const struct backend_place *place, struct console *console,
                        struct error *err)
{
    if (!order.boot)
        return fail(err, "driver_failed", "`stream` must follow `create` in one conversation");
    scoped_free char *root = path_join(place->dir, "jail");
    if (!jail_build(root, &order.machine, order.boot, order.mounts, err))
        return false;
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
        return fail_errno(err, "driver_failed", "cannot make the guest's console");
    console->fd = ends[0];
    scoped_fd int theirs = ends[1];
    scoped_json json_t *warden = warden_start(&order.machine, root, theirs, err);
    return warden && backend_note(place, "warden", warden, err);
}

static bool give_up_privilege(struct error *err)
{
    if ((geteuid() == 0 && !privilege_become(HOST_ID_SUPERVISOR, HOST_ID_SUPERVISOR, true)) ||
        !privilege_keep_only(0))
        return fail_errno(err, "driver_failed", "cannot give up the driver's privileges");
    return true;
}

static void stream(struct conversation *talk, const struct backend_place *place, struct error *err)
{
    scoped(console_close) struct console console = { -1, place->id };
    if (!start_guest(place, &console, err) || !give_up_privilege(err) ||
        !console_await_guest(&console, err))
        return;
    while (waitpid(-1, NULL, WNOHANG) > 0) /* what staging left */
        continue;
    backend_begin_stream(talk);
    console_attend(&console);
    exit(EXIT_SUCCESS);
}

/* What the guest costs the host. Its processes are not the host's to count. */
static json_t *usage(struct conversation *talk, const struct backend_place *place)
{
    scoped_json json_t *wardens = json_pack("[o?]", backend_recall(place, "warden"));
    scoped_json json_t *measured = usage_measure(wardens);
    json_t *cost = json_array_get(measured, 0);
    json_object_del(cost, "processes");
    json_object_del(cost, "threads");
    return json_is_object(cost) ? json_incref(cost) : NULL;
}

static bool destroy(struct conversation *talk, const struct backend_place *place, struct error *err)
{
    scoped_json json_t *warden = backend_recall(place, "warden");
    scoped_fd int watch = warden ? objects_watch(warden) : -1;
    if (watch < 0)
        return !warden || errno == ESRCH ||
               fail_errno(err, "driver_failed", "cannot tell whether the guest is running");
    objects_end(warden);
    return poll(&(struct pollfd){ watch, POLLIN }, 1, END_PATIENCE_MS) == 1 ||
           fail(err, "driver_failed", "QEMU was killed, and has not gone");
}

int main(void)
{
    static const struct backend microvm = { capabilities, create, stream, usage, destroy };
    return backend_serve(&microvm);
}
