#include "backend/microvm/boot.h"

#include <archive.h>
#include <archive_entry.h>
#include <endian.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>

#include "backend/microvm/guest.h"
#include "base/alloc.h"
#include "base/file.h"
#include "base/path.h"
#include "base/text.h"
#include "policy/policy.h"

enum {
    FILE_MAX = 512 << 20,
    CHUNK = 1 << 16,

    /* Documentation/arch/x86/boot.rst */
    SECTOR = 512,
    AT_SETUP_SECTORS = 0x1f1,
    AT_MAGIC = 0x202,
    AT_PAYLOAD = 0x248, /* its offset from the end of the setup, and its length */
};

static const struct {
    const char *name, *inside;
} guest_programs[] = {
    { "cordon-guest", "/init" },
    { "cordon-outpost", GUEST_PROGRAMS "/cordon-outpost" },
    { "cordon-init", GUEST_PROGRAMS "/cordon-init" },
};

static bool read_whole(const char *path, struct buf *out, struct error *err)
{
    return file_read(AT_FDCWD, path, FILE_MAX, out) ||
           fail_errno(err, "driver_failed", "cannot read %s", path);
}

static void archive_release(struct archive **archive)
{
    archive_free(*archive);
}

/* Stops at the end, or once it has `wanted` bytes. What is not packed is copied. */
static bool unpack(struct cursor packed, size_t wanted, struct buf *out)
{
    scoped(archive_release) struct archive *in = archive_read_new();
    struct archive_entry *entry;
    archive_read_support_filter_gzip(in);
    archive_read_support_filter_lz4(in);
    archive_read_support_filter_xz(in);
    archive_read_support_filter_zstd(in);
    archive_read_support_format_raw(in);
    if (archive_read_open_memory(in, packed.data, packed.len) != ARCHIVE_OK ||
        archive_read_next_header(in, &entry) != ARCHIVE_OK)
        return false;
    while (out->len < wanted) {
        size_t room = wanted - out->len < CHUNK ? wanted - out->len : CHUNK;
        la_ssize_t got = archive_read_data(in, buf_reserve(out, room), room);
        if (got <= 0)
            return got == 0;
        buf_commit(out, (size_t)got);
    }
    return true;
}

/* The kernel */

static bool read_at(struct cursor in, size_t offset, void *ret, size_t len)
{
    return cursor_skip(&in, offset) && cursor_copy(&in, ret, len);
}

/* The payload of a bzImage ends with the size that it unpacks to. Only in gzip's format is that a
 * part of what is packed. */
static bool find_payload(struct cursor image, struct cursor *ret, size_t *ret_size)
{
    char magic[4];
    uint8_t sectors;
    uint32_t place[2], size;
    if (!read_at(image, AT_MAGIC, magic, sizeof magic) || memcmp(magic, "HdrS", 4) != 0 ||
        !read_at(image, AT_SETUP_SECTORS, &sectors, sizeof sectors) ||
        !read_at(image, AT_PAYLOAD, place, sizeof place) ||
        !cursor_skip(&image, (size_t)(sectors + 1) * SECTOR + le32toh(place[0])) ||
        !cursor_slice(&image, le32toh(place[1]), ret) ||
        !read_at(*ret, ret->len - sizeof size, &size, sizeof size))
        return false;
    if (memcmp(ret->data, "\x1f\x8b", 2) != 0)
        ret->len -= sizeof size;
    *ret_size = le32toh(size);
    return *ret_size > 0 && *ret_size <= FILE_MAX;
}

/* The ELF file within, if QEMU can enter it: that takes the note XEN_ELFNOTE_PHYS32_ENTRY. */
static bool extract_kernel(struct cursor image, struct buf *out)
{
    static const char entry_note[] = "\x12\0\0\0Xen";
    struct cursor payload;
    size_t size;
    return find_payload(image, &payload, &size) && unpack(payload, size, out) && out->len == size &&
           memmem(out->data, out->len, entry_note, sizeof entry_note);
}

/* An emulated processor takes seconds to unpack a kernel. A real one is left to, since that is also
 * when the kernel picks a random address. */
static bool write_kernel(int out, const struct machine *machine, const char *programs,
                         struct error *err)
{
    scoped_buf struct buf image = { 0 };
    scoped_buf struct buf elf = { 0 };
    if (!read_whole(machine->kernel, &image, err))
        return false;
    bool extracted = !machine->kvm && extract_kernel(buf_view(&image), &elf);
    const struct buf *kernel = extracted ? &elf : &image;
    return file_write_fd(out, kernel->data, kernel->len) ||
           fail_errno(err, "driver_failed", "cannot copy %s", machine->kernel);
}

/* The initramfs */

/* Without `content`, a directory. */
static bool add_entry(struct archive *out, const char *path, const struct buf *content,
                      struct error *err)
{
    struct archive_entry *entry = archive_entry_new();
    archive_entry_set_pathname(entry, path + 1);
    archive_entry_set_mode(entry, (content ? S_IFREG : S_IFDIR) | 0755);
    archive_entry_set_size(entry, content ? (la_int64_t)content->len : 0);
    bool added = archive_write_header(out, entry) == ARCHIVE_OK &&
                 (!content || archive_write_data(out, content->data, content->len) >= 0);
    archive_entry_free(entry);
    return added || fail(err, "driver_failed", "cannot put %s into the initramfs: %s", path,
                         archive_error_string(out));
}

static bool add_file(struct archive *out, const char *path, const char *source, struct error *err)
{
    scoped_buf struct buf packed = { 0 };
    scoped_buf struct buf content = { 0 };
    if (!read_whole(source, &packed, err))
        return false;
    if (!unpack(buf_view(&packed), FILE_MAX, &content))
        return fail(err, "driver_failed", "cannot unpack %s", source);
    return add_entry(out, path, &content, err);
}

static bool add_all(struct archive *out, const struct machine *machine, const char *programs,
                    struct error *err)
{
    if (!add_entry(out, GUEST_PROGRAMS, NULL, err) || !add_entry(out, GUEST_MODULES, NULL, err))
        return false;
    for (size_t i = 0; i < ARRAY_LEN(guest_programs); i++) {
        scoped_free char *source = path_join(programs, guest_programs[i].name);
        if (!add_file(out, guest_programs[i].inside, source, err))
            return false;
    }
    for (size_t i = 0; i < machine->modules.len; i++) {
        const char *source = machine->modules.items[i];
        scoped_free char *path = xasprintf(GUEST_MODULES "/%zu-%s", i, path_name(source));
        if (!add_file(out, path, source, err))
            return false;
    }
    return true;
}

static bool write_initramfs(int fd, const struct machine *machine, const char *programs,
                            struct error *err)
{
    scoped(archive_release) struct archive *out = archive_write_new();
    archive_write_set_format_cpio_newc(out);
    bool opened = archive_write_open_fd(out, fd) == ARCHIVE_OK;
    if (opened && !add_all(out, machine, programs, err))
        return false;
    return (opened && archive_write_close(out) == ARCHIVE_OK) ||
           fail(err, "driver_failed", "cannot write the initramfs: %s", archive_error_string(out));
}

/* The cache */

static void describe(struct buf *out, const char *path)
{
    struct stat st = { 0 };
    stat(path, &st); /* reading it will say what is wrong */
    buf_printf(out, "%s %ju %ju %jd.%ld\n", path, (uintmax_t)st.st_dev, (uintmax_t)st.st_ino,
               (intmax_t)st.st_ctim.tv_sec, st.st_ctim.tv_nsec);
}

/* It changes with any file that goes in. It changes with each boot of the host too, so nothing that
 * a power cut left half written is used. */
static char *name_of_set(const struct machine *machine, const char *programs)
{
    scoped_buf struct buf inputs = { 0 };
    if (!file_read(AT_FDCWD, "/proc/sys/kernel/random/boot_id", CHUNK, &inputs))
        return NULL;
    buf_put_u32(&inputs, machine->kvm);
    describe(&inputs, machine->kernel);
    strv_foreach (module, &machine->modules)
        describe(&inputs, module);
    for (size_t i = 0; i < ARRAY_LEN(guest_programs); i++) {
        scoped_free char *path = path_join(programs, guest_programs[i].name);
        describe(&inputs, path);
    }
    char digest[DIGEST_SIZE];
    policy_digest(buf_view(&inputs), digest);
    return xstrdup(text_after(digest, "sha256:"));
}

/* A running guest has read its files, and needs them no more. */
static void remove_others(const char *cache, const char *kept)
{
    scoped_strv struct strv names = { 0 };
    file_list_names(cache, &names);
    strv_foreach (name, &names) {
        scoped_free char *path = path_join(cache, name);
        if (strcmp(name, kept) != 0 && !file_remove_tree(path))
            perror(path);
    }
}

static const struct part {
    const char *name;
    bool (*write)(int out, const struct machine *machine, const char *programs, struct error *err);
} parts[] = {
    { BOOT_KERNEL, write_kernel },
    { BOOT_INITRAMFS, write_initramfs },
};

/* Several conversations may do this at once, and come to the same. */
static bool ensure_part(const struct part *part, const char *set, const struct machine *machine,
                        const char *programs, struct error *err)
{
    scoped_free char *path = path_join(set, part->name);
    scoped_free char *draft = xasprintf("%s.XXXXXX", path);
    if (access(path, F_OK) == 0)
        return true;
    scoped_fd int out = mkostemp(draft, O_CLOEXEC);
    if (out < 0)
        return fail_errno(err, "driver_failed", "cannot write %s", path);
    if (part->write(out, machine, programs, err) &&
        ((fchmod(out, 0444) == 0 && rename(draft, path) == 0) ||
         fail_errno(err, "driver_failed", "cannot write %s", path)))
        return true;
    unlink(draft);
    return false;
}

char *boot_prepare(const struct machine *machine, const char *directory, const char *programs,
                   struct error *err)
{
    scoped_free char *real = realpath(directory, NULL);
    scoped_free char *name = real ? name_of_set(machine, programs) : NULL;
    scoped_free char *cache = name ? path_join(real, "boot") : NULL;
    scoped_free char *set = name ? path_join(cache, name) : NULL;
    if (!set || !file_make_dirs(set, 0700)) {
        error_set_errno(err, "driver_failed", "cannot keep a guest's files in %s", directory);
        return NULL;
    }
    remove_others(cache, name);
    for (size_t i = 0; i < ARRAY_LEN(parts); i++)
        if (!ensure_part(&parts[i], set, machine, programs, err))
            return NULL;
    return move_ptr(&set);
}
