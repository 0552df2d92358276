#include "init/known.h"

#include <fcntl.h>
#include <sys/param.h>

#include "base/alloc.h"
#include "base/path.h"
#include "base/text.h"

#define SYSTEM_PATH "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"

enum {
    MAX_DIRS = 256,
    MAX_LEARNT = 256,
    BLOCK = 32 << 10,
};

/* A version may follow, as in python3.11. */
static const char *const interpreters[] = {
    "sh",     "bash",    "dash", "ash",    "ksh",   "mksh", "zsh",     "fish",
    "python", "python3", "pypy", "perl",   "ruby",  "php",  "lua",     "luajit",
    "bun",    "deno",    "node", "nodejs", "tclsh", "pwsh", "Rscript", KNOWN_LOADER,
};

/* What these do depends on the name that they are called by, so no other name stands for them. */
static const char *const multicall_programs[] = {
    "busybox", "toybox", "coreutils", "rustup", "ccache", "mise", "volta-shim", "snap",
};

static const char *const loaders[] = {
    "/lib64/ld-linux-x86-64.so.2",
    "/lib/ld-linux-aarch64.so.1",
    "/lib/ld-musl-x86_64.so.1",
    "/lib/ld-musl-aarch64.so.1",
};

/* The descriptor keeps the inode's number from being used again. */
struct known_file {
    char *name, *dir;
    int fd;
    struct stat st;
};

// NOLINTBEGIN(bugprone-macro-parentheses): `file` is a name to declare
#define files_foreach(file, known)                                                                 \
    for (struct known_file *file = (void *)(known)->files.data;                                    \
         file && (char *)file < (known)->files.data + (known)->files.len; file++)
// NOLINTEND(bugprone-macro-parentheses)

bool known_is_interpreter(const char *name)
{
    for (size_t i = 0; i < ARRAY_LEN(interpreters); i++) {
        const char *version = text_after(name, interpreters[i]);
        if (version && !version[strspn(version, "0123456789.")])
            return true;
    }
    return false;
}

bool known_is_multicall(const char *name)
{
    for (size_t i = 0; i < ARRAY_LEN(multicall_programs); i++)
        if (strcmp(name, multicall_programs[i]) == 0)
            return true;
    return false;
}

void known_set_words(struct known *known, struct strv *words)
{
    strv_free(&known->words);
    known->words = *words;
    *words = (struct strv){ 0 };
    known->searched = false;
    known_add_path(known, SYSTEM_PATH);
}

void known_add_path(struct known *known, const char *path)
{
    scoped_free char *copy = xstrdup(path);
    for (char *rest = copy, *dir; (dir = strsep(&rest, ":")) && known->dirs.len < MAX_DIRS;) {
        if (!strv_contains(&known->dirs, dir)) {
            strv_add(&known->dirs, dir);
            known->searched = false;
        }
    }
}

static bool same_inode(const struct stat *a, const struct stat *b)
{
    return a->st_dev == b->st_dev && a->st_ino == b->st_ino;
}

/* False if it adds nothing. */
static bool remember(struct known *known, const struct call *call, const char *name,
                     const struct spot *spot)
{
    char path[PATH_MAX];
    if (!spot_exists(spot) || !S_ISREG(spot->st.st_mode) || spot_path(call, spot, path) != 0 ||
        path[0] != '/')
        return false;
    bool multicall = known_is_multicall(path_name(path));
    files_foreach (file, known) {
        bool same = same_inode(&file->st, &spot->st);
        if (same && strcmp(file->name, name) == 0)
            return false;
        multicall |= same && known_is_multicall(file->name);
    }
    if (multicall && !known_is_multicall(name))
        return false;
    struct known_file file = { xstrdup(name), path_parent(path),
                               fcntl(spot->fd, F_DUPFD_CLOEXEC, 0), spot->st };
    buf_add(&known->files, &file, sizeof file);
    return true;
}

static void look_at(struct known *known, const struct call *call, const char *name, const char *dir,
                    const char *file)
{
    scoped_free char *relative = path_join(dir[0] ? dir : ".", file);
    scoped_free char *path = path_join(call->init->guard.workdir, relative);
    scoped_spot struct spot spot = NO_SPOT;
    if (access(path, F_OK) == 0 && locate(call, AT_FDCWD, path, AT_SYMLINK_FOLLOW, &spot) == 0)
        remember(known, call, name, &spot);
}

static void look_for(struct known *known, const struct call *call, const char *name)
{
    if (strchr(name, '/')) {
        look_at(known, call, name, "", name);
        return;
    }
    strv_foreach (dir, &known->dirs)
        look_at(known, call, name, dir, name);
}

/* The first exec after a change is the earliest that the workload could have hidden anything. */
static void search(struct known *known, const struct call *call)
{
    known->searched = true;
    for (size_t i = 0; i < ARRAY_LEN(multicall_programs); i++)
        look_for(known, call, multicall_programs[i]);
    for (size_t i = 0; i < ARRAY_LEN(loaders); i++)
        look_at(known, call, KNOWN_LOADER, "", loaders[i]);
    for (size_t i = 0; i < ARRAY_LEN(interpreters); i++)
        look_for(known, call, interpreters[i]);
    strv_foreach (word, &known->words)
        look_for(known, call, word);
}

void known_learn(struct known *known, const struct call *call, const struct spot *file)
{
    if (known && known->learnt < MAX_LEARNT && strv_contains(&known->words, file->name))
        known->learnt += remember(known, call, file->name, file);
}

/* What cannot be read is taken to be the same. */
static bool same_bytes(int a_pinned, int b_pinned)
{
    scoped_fd int a = open(pinned_path(a_pinned).text, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    scoped_fd int b = open(pinned_path(b_pinned).text, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    if (a < 0 || b < 0)
        return true;
    scoped_free char *blocks = xreallocarray(NULL, 2, BLOCK);
    for (;;) {
        ssize_t len = read(a, blocks, BLOCK);
        if (len < 0 || read(b, blocks + BLOCK, BLOCK) != len ||
            memcmp(blocks, blocks + BLOCK, (size_t)len) != 0)
            return false;
        if (len == 0)
            return true;
    }
}

/* Equal files side by side are shims, such as pyenv's, which go by the name that they have. */
static bool is_copy(const struct known_file *original, const struct call *call,
                    const struct spot *file)
{
    char path[PATH_MAX];
    if (original->st.st_size != file->st.st_size || spot_path(call, file, path) != 0)
        return false;
    const char *beside = path_below(path, original->dir);
    bool shim =
        beside && !strchr(beside, '/') && strv_contains(&call->init->known->dirs, original->dir);
    return !shim && same_bytes(original->fd, file->fd);
}

void known_identify(struct known *known, const struct call *call, const struct spot *file,
                    struct strv *names)
{
    if (!known->searched)
        search(known, call);
    known_learn(known, call, file);
    files_foreach (candidate, known)
        if (!strv_contains(names, candidate->name) &&
            (same_inode(&candidate->st, &file->st) || is_copy(candidate, call, file)))
            strv_add(names, candidate->name);
}
