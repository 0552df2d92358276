#include "backend/microvm/machine.h"

#include <fcntl.h>
#include <glob.h>
#include <sched.h>
#include <sys/param.h>
#include <sys/utsname.h>

#include "backend/microvm/file_server.h"
#include "base/alloc.h"
#include "base/file.h"
#include "base/path.h"
#include "base/text.h"
#include "policy/amount.h"

#define KERNEL_PREFIX "vmlinuz-"
#define KERNEL_HINT                                                                                \
    "run `sudo apt install linux-image-amd64`, or set drivers.microvm.options.kernel and "         \
    ".modules in node.yaml"

#define MIB (1ULL << 20)
#define MEMORY_DEFAULT (3072 * MIB) /* with more, the kernel sets 64 MiB aside for DMA */
#define MEMORY_MIN (256 * MIB)
#define MEMORY_RESERVE (192 * MIB) /* for the kernel and the outpost, beside a limit */

enum {
    CPUS_MAX = 64,
    BUILTIN_LIST_MAX = 1 << 20,
};

static const char *const option_names[] = { "qemu",        "virtiofsd", "kernel", "modules",
                                            "accelerator", "memory",    "cpus" };

/* As modules.builtin names them, and in the order that Linux 6.1 can load them. */
static const char *const needed_modules[] = {
    "kernel/drivers/virtio/virtio.ko",
    "kernel/drivers/virtio/virtio_ring.ko",
    "kernel/drivers/virtio/virtio_mmio.ko",
    "kernel/drivers/char/virtio_console.ko",
    "kernel/fs/fuse/fuse.ko",
    "kernel/fs/fuse/virtiofs.ko",
    "kernel/fs/overlayfs/overlay.ko",
};

static bool refuse_option(const char *name, const char *why, struct error *err)
{
    error_set(err, "driver_unavailable", "the microvm driver's option `%s` %s", name, why);
    return fail_hint(err, "correct drivers.microvm.options in node.yaml; see docs/drivers.md");
}

static bool check_names(const json_t *options, struct error *err)
{
    const char *name;
    const json_t *value;
    json_object_foreach ((json_t *)options, name, value) {
        size_t i = 0;
        while (i < ARRAY_LEN(option_names) && strcmp(name, option_names[i]) != 0)
            i++;
        if (i == ARRAY_LEN(option_names))
            return refuse_option(name, "is unknown", err);
    }
    return true;
}

/* Leaves *path alone if the option is absent. */
static bool read_path(const json_t *options, const char *name, const char **path, struct error *err)
{
    const json_t *value = json_object_get(options, name);
    if (value && !text_after(json_string_value(value) ?: "", "/"))
        return refuse_option(name, "must be an absolute path", err);
    *path = json_string_value(value) ?: *path;
    return true;
}

static bool find_program(const json_t *options, const char *name, const char *path,
                         const char *package, char **ret, struct error *err)
{
    if (!read_path(options, name, &path, err))
        return false;
    *ret = realpath(path, NULL);
    if (!*ret || access(*ret, X_OK) < 0) {
        error_set_errno(err, "driver_unavailable", "cannot run %s", path);
        return fail_hint(
            err, "run `sudo apt install %s`, or set drivers.microvm.options.%s in node.yaml",
            package, name);
    }
    return path_within(*ret, "/usr") || refuse_option(name, "must lead to beneath /usr", err);
}

/* The latest, by its version. */
static char *installed_kernel(void)
{
    scoped(globfree) glob_t found = { 0 };
    const char *best = NULL;
    glob("/boot/" KERNEL_PREFIX "[0-9]*", 0, NULL, &found);
    for (size_t i = 0; i < found.gl_pathc; i++)
        if (!best || strverscmp(found.gl_pathv[i], best) > 0)
            best = found.gl_pathv[i];
    return best ? xstrdup(best) : NULL;
}

static bool add_module(struct machine *machine, const char *dir, const char *name)
{
    static const char *const packings[] = { "", ".xz", ".zst", ".gz" };
    for (size_t i = 0; i < ARRAY_LEN(packings); i++) {
        scoped_free char *path = xasprintf("%s/%s%s", dir, name, packings[i]);
        if (access(path, R_OK) == 0) {
            strv_add(&machine->modules, path);
            return true;
        }
    }
    return false;
}

static bool find_modules(struct machine *machine, const char *dir, struct error *err)
{
    scoped_free char *list = path_join(dir, "modules.builtin");
    scoped_buf struct buf builtin = { 0 };
    if (!file_read(AT_FDCWD, list, BUILTIN_LIST_MAX, &builtin)) {
        error_set_errno(err, "driver_unavailable", "cannot read %s", list);
        return fail_hint(err, KERNEL_HINT);
    }
    for (size_t i = 0; i < ARRAY_LEN(needed_modules); i++) {
        const char *name = needed_modules[i];
        if (!strstr(builtin.data ?: "", name) && !add_module(machine, dir, name)) {
            error_set(err, "driver_unavailable", "the guest's kernel lacks %s/%s", dir, name);
            return fail_hint(err, KERNEL_HINT);
        }
    }
    return true;
}

static bool find_kernel(const json_t *options, struct machine *machine, struct error *err)
{
    scoped_free char *installed = installed_kernel();
    const char *kernel = installed;
    if (!read_path(options, "kernel", &kernel, err))
        return false;
    if (!kernel) {
        error_set(err, "driver_unavailable", "there is no kernel for a guest in /boot");
        return fail_hint(err, KERNEL_HINT);
    }
    machine->kernel = realpath(kernel, NULL);
    if (!machine->kernel || access(machine->kernel, R_OK) < 0) {
        error_set_errno(err, "driver_unavailable", "cannot read the kernel %s", kernel);
        return fail_hint(err, KERNEL_HINT);
    }
    const char *file = path_name(machine->kernel);
    scoped_free char *usual = path_join("/lib/modules", text_after(file, KERNEL_PREFIX) ?: file);
    const char *modules = usual;
    return read_path(options, "modules", &modules, err) && find_modules(machine, modules, err);
}

static bool choose_accelerator(const json_t *options, struct machine *machine, struct error *err)
{
    const json_t *option = json_object_get(options, "accelerator");
    const char *wanted = json_string_value(option) ?: "";
    if (strcmp(wanted, "tcg") == 0)
        return true;
    if (option && strcmp(wanted, "kvm") != 0)
        return refuse_option("accelerator", "must be kvm or tcg", err);
    scoped_fd int device = open("/dev/kvm", O_RDWR | O_CLOEXEC);
    machine->kvm = device >= 0;
    if (machine->kvm || !option)
        return true;
    error_set_errno(err, "driver_unavailable", "cannot open /dev/kvm");
    return fail_hint(err, "join the group `kvm`, or take drivers.microvm.options.accelerator out "
                          "of node.yaml");
}

static uint64_t host_cpus(void)
{
    cpu_set_t usable;
    return sched_getaffinity(0, sizeof usable, &usable) == 0 ? MIN(CPU_COUNT(&usable), CPUS_MAX)
                                                             : CPUS_MAX;
}

static bool read_size(const json_t *options, struct machine *machine, struct error *err)
{
    const json_t *memory = json_object_get(options, "memory");
    const json_t *cpus = json_object_get(options, "cpus");
    machine->memory_bytes =
        memory ? amount_of_bytes(json_string_value(memory) ?: "") : MEMORY_DEFAULT;
    machine->cpus = cpus ? (uint64_t)json_integer_value(cpus) : host_cpus();
    if (machine->memory_bytes < MEMORY_MIN)
        return refuse_option("memory", "must be a size of at least 256Mi", err);
    if (machine->cpus < 1 || machine->cpus > CPUS_MAX)
        return refuse_option("cpus", "must be a number from 1 to 64", err);
    return true;
}

bool machine_find(const json_t *options, struct machine *ret, struct error *err)
{
    struct utsname host;
    if (uname(&host) < 0 || strcmp(host.machine, "x86_64") != 0) {
        error_set(err, "driver_unavailable", "the microvm driver runs only on x86-64");
        return fail_hint(err, "use the native or the container driver");
    }
    const char *server = access(FILE_SERVER_OF_QEMU, F_OK) == 0 ? FILE_SERVER_OF_QEMU : FILE_SERVER;
    return check_names(options, err) && read_size(options, ret, err) &&
           choose_accelerator(options, ret, err) &&
           find_program(options, "qemu", "/usr/bin/qemu-system-x86_64", "qemu-system-x86",
                        &ret->qemu, err) &&
           find_program(options, "virtiofsd", server, "virtiofsd", &ret->file_server, err) &&
           find_kernel(options, ret, err);
}

/* The kernel takes a 64th of the memory to describe it, and more for its tables. */
void machine_fit(struct machine *machine, const json_t *limits)
{
    uint64_t memory = (uint64_t)json_get_integer(limits, "memory_bytes");
    uint64_t millis = (uint64_t)json_get_integer(limits, "cpu_millis");
    if (memory)
        machine->memory_bytes = MAX(memory + memory / 24 + MEMORY_RESERVE, MEMORY_MIN);
    if (millis)
        machine->cpus = MIN(howmany(millis, 1000), host_cpus());
    machine->memory_bytes = roundup(machine->memory_bytes, 2 * MIB);
}
