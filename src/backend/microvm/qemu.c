#include "backend/microvm/qemu.h"

#include <inttypes.h>
#include <time.h>

#include "backend/microvm/boot.h"
#include "backend/microvm/guest.h"
#include "base/alloc.h"

/* Lockdown also spares the guest from setting up tracing, which is a tenth of its boot. */
#define KERNEL_OPTIONS                                                                             \
    "console=ttyS0 loglevel=1 panic=-1 oops=panic reboot=t cryptomgr.notests no_timer_check "      \
    "edd=off lsm=lockdown,landlock,yama lockdown=confidentiality"

enum {
    SAMPLE_TRIES = 16,
    CALIBRATION_US = 5000,
};

struct sample {
    uint64_t cycles, ns;
};

static uint64_t cycles(void)
{
#ifdef __x86_64__
    return __builtin_ia32_rdtsc();
#else
    abort(); /* machine_find has refused */
#endif
}

/* Of several tries, the one that was least interrupted. */
static struct sample take_sample(void)
{
    struct sample best = { 0 };
    uint64_t narrowest = UINT64_MAX;
    for (int i = 0; i < SAMPLE_TRIES; i++) {
        struct timespec now;
        uint64_t before = cycles();
        clock_gettime(CLOCK_MONOTONIC, &now);
        uint64_t width = cycles() - before;
        if (width < narrowest) {
            narrowest = width;
            best = (struct sample){ before + width / 2,
                                    (uint64_t)now.tv_sec * 1000000000 + (uint64_t)now.tv_nsec };
        }
    }
    return best;
}

/* An emulated processor counts the host's cycles, but too unevenly for its kernel to measure their
 * rate, and this machine has no other clock to measure by. */
static uint64_t cycles_per_ms(void)
{
    struct sample first = take_sample();
    usleep(CALIBRATION_US);
    struct sample last = take_sample();
    return (uint64_t)((double)(last.cycles - first.cycles) * 1e6 / (double)(last.ns - first.ns));
}

/* Takes over `value`. */
static void add(struct strv *argv, const char *option, char *value)
{
    strv_add(argv, option);
    strv_add_owned(argv, value);
}

static void add_socket(struct strv *argv, const char *id, int fd)
{
    add(argv, "-chardev", xasprintf("socket,id=%s,fd=%d", id, fd));
}

static void add_share(struct strv *argv, const char *tag, int fd)
{
    add_socket(argv, tag, fd);
    add(argv, "-device", xasprintf("vhost-user-fs-device,chardev=%s,tag=%s", tag, tag));
}

void qemu_arguments(const struct machine *machine, const struct qemu_sockets *sockets,
                    struct strv *ret)
{
    /* clang-format off */
    static const char *const fixed[] = {
        "-nodefaults", "-no-user-config", "-no-reboot",
        "-display", "none",
        "-nic", "none",
        "-sandbox", "on,obsolete=deny,elevateprivileges=deny,spawn=deny,resourcecontrol=deny",
        "-machine", "microvm,acpi=on,rtc=on,memory-backend=memory",
        "-global", "virtio-mmio.force-legacy=false",
        "-kernel", BOOT_KERNEL,
        "-initrd", BOOT_INITRAMFS,
        "-serial", "chardev:console",
        "-device", "virtio-serial-device,max_ports=2",
        "-device", "virtserialport,chardev=stream",
    };
    /* clang-format on */
    strv_add(ret, machine->qemu);
    for (size_t i = 0; i < ARRAY_LEN(fixed); i++)
        strv_add(ret, fixed[i]);
    add(ret, "-accel", xstrdup(machine->kvm ? "kvm" : "tcg,tb-size=256"));
    add(ret, "-cpu", xstrdup(machine->kvm ? "host" : "max,la57=off"));
    add(ret, "-append",
        machine->kvm
            ? xstrdup(KERNEL_OPTIONS)
            : xasprintf(KERNEL_OPTIONS " tsc=reliable tsc_early_khz=%" PRIu64, cycles_per_ms()));
    add(ret, "-smp", xasprintf("%" PRIu64, machine->cpus));
    add(ret, "-m", xasprintf("%" PRIu64 "B", machine->memory_bytes));
    add(ret, "-object", /* the file servers work on the guest's memory */
        xasprintf("memory-backend-memfd,id=memory,share=on,size=%" PRIu64, machine->memory_bytes));
    add_socket(ret, "console", sockets->console);
    add_socket(ret, "stream", sockets->stream);
    add_share(ret, SHARE_LIVE, sockets->live_share);
    add_share(ret, SHARE_CACHED, sockets->cached_share);
}
