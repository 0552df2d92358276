#include "image/skopeo.h"

#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include "base/alloc.h"
#include "base/entries.h"
#include "base/file.h"

enum {
    MAX_COMPLAINT = 1 << 20,
    QUOTED = 700,
    MEASURE_MS = 100,
};

static char *find_skopeo(struct error *err)
{
    char *path = file_find_program("skopeo", getenv("PATH") ?: "/usr/local/bin:/usr/bin:/bin");
    if (path)
        return path;
    error_set(err, "skopeo_missing",
              "an image from a registry needs skopeo, which is not on the PATH");
    error_set_hint(err, "install the package skopeo, or name a layout or an archive as ./PATH");
    return NULL;
}

bool skopeo_check(struct error *err)
{
    scoped_free char *path = find_skopeo(err);
    return path != NULL;
}

/* It draws its own progress bars, on standard output. */
static _Noreturn void become_skopeo(const char *program, const char *from, const char *to,
                                    int complaints)
{
    int nothing = open("/dev/null", O_RDWR | O_CLOEXEC);
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    dup2(nothing, STDIN_FILENO);
    dup2(isatty(STDERR_FILENO) ? STDERR_FILENO : nothing, STDOUT_FILENO);
    dup2(complaints, STDERR_FILENO);
    closefrom(STDERR_FILENO + 1);
    execl(program, "skopeo", "copy", from, to, NULL);
    perror(program);
    _exit(EXIT_FAILURE);
}

/* skopeo's form has no directories. */
static bool holds_more_than(const char *path, uint64_t limit)
{
    uint64_t total = 0;
    struct stat st;
    scoped_entries DIR *dir = opendir(path);
    for (const struct dirent *entry; total <= limit && (entry = entries_next(dir));)
        if (fstatat(dirfd(dir), entry->d_name, &st, AT_SYMLINK_NOFOLLOW) == 0)
            total += (uint64_t)st.st_size;
    return total > limit;
}

/* Listens until skopeo ends. False as soon as it has fetched too much: a registry can send without
 * end, whatever size its manifest gave. */
static bool watch(int complaints, const char *dir, uint64_t limit, struct buf *said)
{
    while (!holds_more_than(dir, limit)) {
        char chunk[4096];
        if (poll(&(struct pollfd){ complaints, POLLIN }, 1, MEASURE_MS) <= 0)
            continue;
        ssize_t got = read(complaints, chunk, sizeof chunk);
        if (got <= 0)
            return true;
        if (said->len < MAX_COMPLAINT)
            buf_add(said, chunk, (size_t)got);
    }
    return false;
}

bool skopeo_fetch(const char *reference, const char *dir, uint64_t limit, struct error *err)
{
    scoped_free char *program = find_skopeo(err);
    scoped_free char *destination = xasprintf("dir:%s", dir);
    if (!program)
        return false;
    int ends[2], status;
    pid_t child = pipe2(ends, O_CLOEXEC) == 0 ? fork() : -1;
    if (child < 0)
        return fail_errno(err, "image_fetch_failed", "cannot start skopeo");
    if (child == 0)
        become_skopeo(program, reference, destination, ends[1]);
    close(ends[1]);
    scoped_buf struct buf said = { 0 };
    bool within_limit = watch(ends[0], dir, limit, &said);
    close(ends[0]);
    if (!within_limit) {
        kill(child, SIGKILL);
        waitpid(child, NULL, 0);
        error_set(err, "image_too_large", "the registry has sent more than %ju GiB for %.200s",
                  (uintmax_t)(limit >> 30), reference);
        return fail_hint(err, "use a smaller image, or another registry");
    }
    if (waitpid(child, &status, 0) == child && status == 0)
        return true;

    while (said.len > 0 && said.data[said.len - 1] == '\n')
        said.data[--said.len] = '\0';
    const char *all = said.len ? said.data : "it gave no reason";
    const char *last = strstr(all, "level=fatal msg=");
    error_set(err, "image_fetch_failed", "skopeo cannot fetch %.200s: %.*s", reference, QUOTED,
              last ? strchr(last + strlen("level="), '=') + 1 : all);
    return fail_hint(err, "check the name, and `skopeo login`; for a path, write ./PATH");
}
