#include "init/programs.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>

#include "base/text.h"
#include "init/locate.h"
#include "policy/glob.h"

#define DELETED " (deleted)"

/* A program that was replaced on disk goes on under its own name, with its own content. */
static bool read_name(int dir, const char *link, char ret[static PATH_MAX])
{
    ssize_t len = readlinkat(dir, link, ret, PATH_MAX - 1);
    if (len < 0)
        return false;
    ret[len] = '\0';
    struct stat st;
    if (text_ends_with(ret, DELETED) && fstatat(dir, link, &st, 0) == 0 && st.st_nlink == 0)
        ret[(size_t)len - strlen(DELETED)] = '\0';
    return true;
}

static bool is_watched(const struct init *init, const char *program)
{
    strv_foreach (pattern, &init->watched)
        if (glob_matches(pattern, program, '/'))
            return true;
    return false;
}

/* The process can exec at any moment, so the name is read again, from the very file sent. */
static bool open_file(const struct init *init, const char *link, char program[static PATH_MAX],
                      struct program_files *files)
{
    scoped_fd int file = openat(init->proc, link, O_RDONLY | O_CLOEXEC);
    if (file < 0)
        file = openat(init->proc, link, O_PATH | O_CLOEXEC); /* it can be run but not read */
    if (file < 0 || !read_name(AT_FDCWD, pinned_path(file).text, program))
        return false;
    files->fds[files->paths.len] = move_fd(&file);
    strv_add(&files->paths, program);
    return true;
}

void programs_put_actor(const struct call *call, struct program_files *ret_files, struct buf *out)
{
    const struct init *init = call->init;
    scoped_strv struct strv programs = { 0 };
    pid_t caller = (pid_t)thread_status(init, call->thread, "Tgid", 10);
    for (pid_t pid = caller; pid > 1 && programs.len < PROGRAMS_MAX;
         pid = (pid_t)thread_status(init, pid, "PPid", 10)) {
        char link[32], program[PATH_MAX];
        snprintf(link, sizeof link, "%d/exe", pid);
        if (!read_name(init->proc, link, program) ||
            (ret_files && is_watched(init, program) && !open_file(init, link, program, ret_files)))
            break; /* at one of init's own helpers, or at a process that has just gone */
        strv_add(&programs, program);
    }
    buf_put_u32(out, (uint32_t)caller);
    buf_put_strv(out, &programs);
}

void programs_show(struct init *init, struct program_files *files)
{
    for (size_t i = 0; i < files->paths.len; i++) {
        const char *path = files->paths.items[i];
        init_tell(init, INIT_PROGRAM, (struct cursor){ path, strlen(path) + 1 },
                  move_fd(&files->fds[i]));
    }
}

void programs_free(struct program_files *files)
{
    for (size_t i = 0; i < files->paths.len; i++)
        close_fd(&files->fds[i]);
    strv_free(&files->paths);
}
