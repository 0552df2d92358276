/* A change as a patch, in the format of git-diff(1). diff(1) finds the hunks: it has no settings or
 * attributes to obey, and is given two nameless files and no environment. */
#include <openssl/evp.h>
#include <stdio.h>
#include <sys/param.h>
#include <sys/wait.h>
#include <zlib.h>

#include "base/alloc.h"
#include "base/child.h"
#include "base/file.h"
#include "base/host.h"
#include "base/text.h"
#include "base/wire.h"
#include "node/review/review.h"

enum {
    MAX_PATCH = 128 << 20,
    BINARY_LINE = 52, /* bytes */
};

/* One side of a patch. */
struct blob {
    unsigned mode; /* 0 if it is absent */
    struct cursor bytes;
};

static unsigned git_mode(const struct review_side *side)
{
    if (!side_has_content(side))
        return 0;
    return S_ISLNK(side->st.st_mode) ? 0120000 : side->st.st_mode & S_IXUSR ? 0100755 : 0100644;
}

static void add_name(struct buf *out, const char *prefix, const char *name)
{
    scoped_buf struct buf spelt = { 0 };
    for (const uint8_t *c = (const uint8_t *)name; *c; c++) {
        if (*c == '"' || *c == '\\')
            buf_printf(&spelt, "\\%c", *c);
        else if (*c < ' ' || *c > '~')
            buf_printf(&spelt, "\\%03o", *c);
        else
            buf_add(&spelt, c, 1);
    }
    const char *quote = spelt.len != strlen(name) || strchr(name, ' ') ? "\"" : "";
    buf_printf(out, "%s%s%s%s", quote, prefix, spelt.data, quote);
}

/* Git takes a binary patch only with both ids in full. */
static void add_id(struct buf *out, const struct blob *blob)
{
    uint8_t sum[20] = { 0 };
    char head[32], hex[2 * sizeof sum + 1];
    int len = snprintf(head, sizeof head, "blob %zu", blob->bytes.len);
    EVP_MD_CTX *state = EVP_MD_CTX_new();
    if (blob->mode && EVP_DigestInit(state, EVP_sha1()) &&
        EVP_DigestUpdate(state, head, (size_t)len + 1) &&
        EVP_DigestUpdate(state, blob->bytes.data, blob->bytes.len))
        EVP_DigestFinal(state, sum, NULL);
    EVP_MD_CTX_free(state);
    text_hex(hex, sum, sizeof sum);
    buf_add_text(out, hex);
}

/* Deflated, and in RFC 1924's base 85. A letter before each line counts its bytes. */
static void add_literal(struct buf *out, struct cursor bytes)
{
    static const char digits[] = "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz"
                                 "!#$%&()*+-;<=>?@^_`{|}~";
    uLongf len = compressBound(bytes.len);
    scoped_free uint8_t *packed = xcalloc(len + sizeof(uint32_t), 1);
    compress(packed, &len, (const uint8_t *)bytes.data, bytes.len);
    buf_printf(out, "literal %zu\n", bytes.len);
    for (size_t at = 0; at < len; at += BINARY_LINE) {
        size_t count = MIN(len - at, BINARY_LINE);
        buf_add(out, &digits[9 + count], 1);
        for (const uint8_t *from = packed + at; from < packed + at + count; from += 4) {
            char group[5];
            uint32_t value = (uint32_t)from[0] << 24 | from[1] << 16 | from[2] << 8 | from[3];
            for (size_t i = sizeof group; i-- > 0; value /= 85)
                group[i] = digits[value % 85];
            buf_add(out, group, sizeof group);
        }
        buf_add_text(out, "\n");
    }
    buf_add_text(out, "\n");
}

/* The one hunk of a file that comes or goes whole, which needs no process. */
static void add_whole(struct buf *out, char sign, struct cursor text)
{
    size_t lines = 0;
    struct cursor line;
    for (struct cursor in = text; cursor_line(&in, &line);)
        lines++;
    buf_printf(out, sign == '+' ? "@@ -0,0 +1,%zu @@\n" : "@@ -1,%zu +0,0 @@\n", lines);
    for (struct cursor in = text; cursor_line(&in, &line);) {
        buf_add(out, &sign, 1);
        buf_add(out, line.data, line.len);
        buf_add_text(out, "\n");
    }
    if (text.data[text.len - 1] != '\n')
        buf_add_text(out, "\\ No newline at end of file\n");
}

static int nameless_file(struct cursor bytes)
{
    scoped_fd int fd = host_scratch_file("side");
    return fd >= 0 && file_write_fd(fd, bytes.data, bytes.len) ? move_fd(&fd) : -1;
}

static bool run_diff(int old, int new, int out)
{
    scoped_free char *old_path = host_path_of(STDERR_FILENO + 1);
    scoped_free char *new_path = host_path_of(STDERR_FILENO + 2);
    unsetenv("PATH"); /* for the system's own; the node's may lead into a project */
    int status = child_run(&(struct child){
        .program = "diff",
        .argv = (char *[]){ "diff", "-a", "-U3", old_path, new_path, NULL },
        .env = (char *[]){ NULL },
        CHILD_FDS(CHILD_NULL, out, CHILD_SAME, old, new),
        .search_path = true,
    });
    return status >= 0 && WIFEXITED(status) && WEXITSTATUS(status) == 1;
}

static bool add_hunks(struct buf *out, struct cursor old, struct cursor new, struct error *err)
{
    if (old.len == 0 || new.len == 0) {
        add_whole(out, new.len ? '+' : '-', new.len ? new : old);
        return true;
    }
    scoped_fd int old_file = nameless_file(old);
    scoped_fd int new_file = nameless_file(new);
    scoped_fd int result = nameless_file(NO_BODY);
    scoped_buf struct buf text = { 0 };
    bool ran = old_file >= 0 && new_file >= 0 && result >= 0 &&
               run_diff(old_file, new_file, result) && lseek(result, 0, SEEK_SET) == 0 &&
               file_read_fd(result, SIZE_MAX, &text);
    struct cursor in = buf_view(&text), name;
    if (!ran || !cursor_line(&in, &name) || !cursor_line(&in, &name)) {
        error_set_errno(err, "diff_failed", "cannot run diff(1)");
        return fail_hint(err, "install diffutils, or list the changes with --json");
    }
    buf_add(out, in.data, in.len);
    return true;
}

static bool is_binary(struct cursor bytes)
{
    return bytes.len > 0 && memchr(bytes.data, '\0', bytes.len);
}

static void add_heading(struct buf *out, const char *name, const struct blob *old,
                        const struct blob *new)
{
    buf_add_text(out, "diff --git ");
    add_name(out, "a/", name);
    buf_add_text(out, " ");
    add_name(out, "b/", name);
    if (!old->mode || !new->mode)
        buf_printf(out, "\n%s file mode %o", old->mode ? "deleted" : "new", old->mode | new->mode);
    else if (old->mode != new->mode)
        buf_printf(out, "\nold mode %o\nnew mode %o", old->mode, new->mode);
    buf_add_text(out, "\nindex ");
    add_id(out, old);
    buf_add_text(out, "..");
    add_id(out, new);
    if (old->mode == new->mode)
        buf_printf(out, " %o", new->mode);
    buf_add_text(out, "\n");
}

static bool add_file(struct buf *out, const char *name, struct blob old, struct blob new,
                     struct error *err)
{
    if (!old.mode && !new.mode)
        return true;
    add_heading(out, name, &old, &new);
    if (cursor_equal(old.bytes, new.bytes))
        return true;
    if (is_binary(old.bytes) || is_binary(new.bytes)) {
        buf_add_text(out, "GIT binary patch\n");
        add_literal(out, new.bytes);
        add_literal(out, old.bytes);
        return true;
    }
    buf_add_text(out, "--- ");
    add_name(out, old.mode ? "a/" : "", old.mode ? name : "/dev/null");
    buf_add_text(out, "\n+++ ");
    add_name(out, new.mode ? "b/" : "", new.mode ? name : "/dev/null");
    buf_add_text(out, "\n");
    return add_hunks(out, old.bytes, new.bytes, err);
}

bool patch_add(struct buf *out, struct change *change, const char *shown, struct error *err)
{
    if ((uint64_t)change->old.st.st_size + (uint64_t)change->new.st.st_size + out->len >
        MAX_PATCH) {
        error_set(err, "diff_too_large", "with %s the patch would cover more than %d MiB", shown,
                  MAX_PATCH >> 20);
        return fail_hint(err, "name the paths to show, or list the changes with --json");
    }
    scoped_buf struct buf before = { 0 };
    scoped_buf struct buf after = { 0 };
    if (!side_read(change, &change->old, &before, -1, err) ||
        !side_read(change, &change->new, &after, -1, err))
        return false;
    struct blob old = { git_mode(&change->old), buf_view(&before) };
    struct blob new = { git_mode(&change->new), buf_view(&after) }, none = { 0 };
    if (S_ISLNK(old.mode) == S_ISLNK(new.mode))
        return add_file(out, shown, old, new, err);
    return add_file(out, shown, old, none, err) && add_file(out, shown, none, new, err);
}
