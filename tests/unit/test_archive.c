#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#undef fail /* cmocka's; base/error.h has ours */

#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "base/alloc.h"
#include "base/archive.h"
#include "base/file.h"
#include "base/path.h"
#include "base/strv.h"

static struct error err;

/* Each test works in a directory of its own, with `to` empty and a canary in `outside`. */
static int enter(void **state)
{
    *state = xstrdup("/tmp/cordon-archive.XXXXXX");
    umask(022);
    return !(mkdtemp(*state) && chdir(*state) == 0 && mkdir("to", 0755) == 0 &&
             mkdir("outside", 0755) == 0 &&
             file_write(AT_FDCWD, "outside/canary", 0644, "safe", 4));
}

static int leave(void **state)
{
    scoped_free char *root = *state;
    return !(chdir("/") == 0 && file_remove_tree(root));
}

static void write_text(const char *path, mode_t mode, const char *text)
{
    assert_true(file_write(AT_FDCWD, path, mode, text, strlen(text)));
}

static void assert_holds(const char *path, const char *text)
{
    scoped_buf struct buf found = { 0 };
    assert_true(file_read(AT_FDCWD, path, 1024, &found));
    assert_string_equal(found.data, text);
}

static mode_t mode_of(const char *path)
{
    struct stat st;
    return lstat(path, &st) == 0 ? st.st_mode : 0;
}

static void assert_outside_untouched(void)
{
    assert_holds("outside/canary", "safe");
    assert_int_equal(unlink("outside/canary"), 0);
    assert_int_equal(rmdir("outside"), 0);
}

static bool pack(const char *path, struct buf *ret)
{
    scoped_fd int fd = memfd_create("archive", MFD_CLOEXEC);
    return archive_pack(path, fd, &err) && lseek(fd, 0, SEEK_SET) == 0 &&
           file_read_fd(fd, 64 << 20, ret);
}

static bool unpack(const char *data, size_t len, const char *path, const char *name)
{
    scoped_fd int fd = memfd_create("archive", MFD_CLOEXEC);
    assert_true(file_write_fd(fd, data, len) && lseek(fd, 0, SEEK_SET) == 0);
    return archive_unpack(fd, path, name, &err);
}

static bool copy(const char *from, const char *to, const char *name)
{
    scoped_buf struct buf archive = { 0 };
    return pack(from, &archive) && unpack(archive.data, archive.len, to, name);
}

/* Streams that archive_pack would not write */

static void put_run(struct buf *out, const char *text)
{
    buf_put_u32(out, (uint32_t)strlen(text));
    buf_add_text(out, text);
}

static void put_entry(struct buf *out, char type, uint32_t mode, const char *name, const char *text)
{
    if (out->len == 0)
        buf_add_text(out, "cordon archive 1\n");
    buf_add(out, &type, 1);
    buf_put_u32(out, mode);
    put_run(out, name);
    if (text)
        put_run(out, text);
    if (type == 'f')
        buf_put_u32(out, 0);
}

static bool unpack_one_child(char type, uint32_t mode, const char *name)
{
    scoped_buf struct buf archive = { 0 };
    put_entry(&archive, 'd', 0755, "", NULL);
    put_entry(&archive, type, mode, name, type == 'd' ? NULL : "new");
    buf_add_text(&archive, type == 'd' ? "ee" : "e");
    return unpack(archive.data, archive.len, "to", ".");
}

/* Random trees */

static uint32_t roll(uint32_t sides)
{
    static uint64_t seed = 7;
    seed = seed * 6364136223846793005U + 1442695040888963407U;
    return (uint32_t)(seed >> 33) % sides;
}

static char *random_text(size_t len, char forbidden)
{
    char *text = xcalloc(len + 1, 1);
    for (size_t i = 0; i < len; i++)
        text[i] = (char)(1 + roll(255));
    for (char *at = text; forbidden && (at = strchr(at, forbidden));)
        *at = '_';
    return text;
}

static void grow(const char *path, unsigned depth, struct strv *made)
{
    static const size_t sizes[] = { 0, 1, 100, 65535, 65536, 65537, 200000 };
    unsigned kind = depth == 0 ? 2 : roll(depth < 4 ? 3 : 2);
    scoped_free char *text = random_text(kind == 0 ? sizes[roll(ARRAY_LEN(sizes))] : 9, 0);
    strv_add(made, path);
    if (kind == 0)
        write_text(path, 0400 | roll(0777), text);
    if (kind == 1)
        assert_int_equal(symlink(text, path), 0);
    if (kind != 2)
        return;
    assert_int_equal(mkdir(path, 0700), 0);
    for (unsigned left = roll(5); left > 0; left--) {
        scoped_free char *name = random_text(roll(8) ? roll(12) : 254, '/');
        scoped_free char *child = xasprintf("%s/%u%s", path, left, name);
        grow(child, depth + 1, made);
    }
    assert_int_equal(chmod(path, 0500 | (roll(0777) & 0755)), 0);
}

static void describe(const char *path, struct buf *ret)
{
    mode_t mode = mode_of(path);
    buf_put_u32(ret, mode);
    if (S_ISREG(mode))
        assert_true(file_read(AT_FDCWD, path, 1 << 20, ret));
    if (S_ISLNK(mode))
        buf_commit(ret, (size_t)readlink(path, buf_reserve(ret, 64), 64));
}

static void random_trees_come_back_the_same(void **state)
{
    for (unsigned round = 0; round < 40; round++) {
        scoped_free char *top = xasprintf("tree%u", round);
        scoped_strv struct strv made = { 0 };
        grow(top, 0, &made);
        assert_true(copy(top, "to", top));
        strv_foreach (path, &made) {
            scoped_free char *twin = path_join("to", path);
            scoped_buf struct buf before = { 0 };
            scoped_buf struct buf after = { 0 };
            describe(path, &before);
            describe(twin, &after);
            assert_int_equal(before.len, after.len);
            assert_memory_equal(before.data, after.data, before.len);
        }
    }
}

static void destination_is_chosen_as_by_cp(void **state)
{
    assert_int_equal(mkdir("dir", 0755), 0);
    write_text("dir/file", 0644, "text");
    assert_true(copy("dir/file", "to", "named"));
    assert_holds("to/named", "text");
    assert_true(copy("dir/file", "renamed", "file"));
    assert_holds("renamed", "text");
    assert_true(copy("dir", "to", "."));
    assert_holds("to/file", "text");
    assert_true(copy("dir", "fresh/", "dir"));
    assert_holds("fresh/file", "text");
    assert_false(copy("dir/file", "absent/", "file"));
    assert_false(copy("dir", "renamed", "dir"));
    assert_false(copy("dir/file", "to", "../file"));
}

static void a_stream_cut_anywhere_fails_and_spares_the_old_file(void **state)
{
    write_text("file", 0644, "new contents");
    write_text("to/file", 0600, "old");
    scoped_buf struct buf archive = { 0 };
    assert_true(pack("file", &archive));
    for (size_t len = 0; len < archive.len; len++) {
        assert_false(unpack(archive.data, len, "to", "file"));
        assert_string_equal(err.code, ARCHIVE_TRUNCATED);
        assert_holds("to/file", "old");
    }
    assert_true(unpack(archive.data, archive.len, "to", "file"));
    assert_holds("to/file", "new contents");
    assert_int_equal(mode_of("to/file"), S_IFREG | 0600);
    assert_false(unpack(archive.data, archive.len + 1, "to", "file"));
    assert_string_equal(err.code, "archive_invalid");
    assert_int_equal(unlink("to/file"), 0);
    assert_int_equal(rmdir("to"), 0); /* so no temporary file was left */
}

static void names_cannot_climb(void **state)
{
    static const char *const names[] = { "", ".", "..", "../outside/canary", "a/b" };
    for (size_t i = 0; i < ARRAY_LEN(names); i++) {
        assert_false(unpack_one_child('f', 0644, names[i]));
        assert_string_equal(err.code, "archive_invalid");
    }
    assert_true(unpack_one_child('f', 0644, "..."));
    assert_outside_untouched();
}

static void nothing_is_written_through_a_link(void **state)
{
    assert_int_equal(symlink("../outside/canary", "to/soft"), 0);
    assert_int_equal(link("outside/canary", "to/hard"), 0);
    assert_int_equal(symlink("../outside", "to/dir"), 0);
    write_text("file", 0644, "new");
    assert_false(copy("file", "to/soft", "file"));
    assert_false(copy("file", "to/dir", "file"));
    assert_false(unpack_one_child('d', 0755, "dir"));
    assert_true(unpack_one_child('f', 0644, "soft") && unpack_one_child('f', 0644, "hard"));
    assert_holds("to/soft", "new");
    assert_holds("to/hard", "new");
    assert_outside_untouched();

    assert_int_equal(symlink("to", "chosen"), 0);
    assert_true(copy("file", "chosen/", "file"));
    assert_holds("to/file", "new");
}

static void set_id_bits_are_dropped(void **state)
{
    assert_true(unpack_one_child('f', 07777, "file") && unpack_one_child('d', 07777, "dir"));
    assert_int_equal(mode_of("to/file"), S_IFREG | 0755);
    assert_int_equal(mode_of("to/dir"), S_IFDIR | 0755);
}

static void special_files_are_neither_packed_nor_replaced(void **state)
{
    assert_int_equal(mkfifo("to/fifo", 0644), 0);
    assert_false(copy("to", "copy", "to"));
    assert_non_null(strstr(err.message, "to/fifo"));
    assert_false(unpack_one_child('f', 0644, "fifo"));
    assert_true(S_ISFIFO(mode_of("to/fifo")));
    assert_false(unpack_one_child('c', S_IFCHR | 0644, "device"));
    assert_int_equal(mode_of("to/device"), 0);
}

static void depth_is_bounded_both_ways(void **state)
{
    for (unsigned depth = ARCHIVE_MAX_DEPTH; depth <= ARCHIVE_MAX_DEPTH + 1; depth++) {
        scoped_buf struct buf archive = { 0 };
        for (unsigned i = 0; i < depth; i++)
            put_entry(&archive, 'd', 0755, i ? "d" : "", NULL);
        for (unsigned i = 0; i < depth; i++)
            buf_add_text(&archive, "e");
        assert_int_equal(unpack(archive.data, archive.len, "to", "d"), depth == ARCHIVE_MAX_DEPTH);
    }
    scoped_buf struct buf archive = { 0 };
    assert_true(pack("to/d", &archive));
    assert_false(pack("to", &archive));
    assert_non_null(strstr(err.message, "nested"));
}

#define in_directory(test) cmocka_unit_test_setup_teardown(test, enter, leave)

int main(void)
{
    const struct CMUnitTest tests[] = {
        in_directory(random_trees_come_back_the_same),
        in_directory(destination_is_chosen_as_by_cp),
        in_directory(a_stream_cut_anywhere_fails_and_spares_the_old_file),
        in_directory(names_cannot_climb),
        in_directory(nothing_is_written_through_a_link),
        in_directory(set_id_bits_are_dropped),
        in_directory(special_files_are_neither_packed_nor_replaced),
        in_directory(depth_is_bounded_both_ways),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
