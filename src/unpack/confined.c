#include "unpack/confined.h"

#include <fcntl.h>
#include <linux/capability.h>
#include <poll.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include "base/tty/progress.h"
#include "image/answer.h"
#include "sandbox/landlock.h"
#include "sandbox/privilege.h"
#include "sandbox/remedy.h"
#include "sandbox/seal.h"

#define BUILDING                                                                                   \
    (LANDLOCK_READ | LANDLOCK_ACCESS_FS_WRITE_FILE | LANDLOCK_ACCESS_FS_REMOVE_DIR |               \
     LANDLOCK_ACCESS_FS_REMOVE_FILE | LANDLOCK_ACCESS_FS_MAKE_DIR | LANDLOCK_ACCESS_FS_MAKE_REG |  \
     LANDLOCK_ACCESS_FS_MAKE_SYM | LANDLOCK_ACCESS_FS_REFER)

/* Landlock does not judge changes of mode or time, so a mode is changed only through a descriptor,
 * which Landlock has let it open. The filter sees half of utimensat's pointer, which is
 * a hurdle. */
/* clang-format off */
static const struct filter_rule allowed[] = {
    ALLOW(read), ALLOW(write), ALLOW(close), ALLOW(fcntl), ALLOW(lseek), ALLOW(openat),
    ALLOW(openat2), ALLOW(fstat), ALLOW(newfstatat), ALLOW(fstatfs), ALLOW(getdents64),
    ALLOW(fchdir), ALLOW(mkdirat), ALLOW(symlinkat), ALLOW(linkat), ALLOW(unlinkat),
#ifdef SYS_unlink
    ALLOW(unlink), ALLOW(rmdir),
#endif
    { SYS_fchmod, FILTER_ALLOW, { ARG_MASKED(1, 07000, 0) } },
    { SYS_utimensat, FILTER_ALLOW, { ARG_IS(1, 0) } },

    ALLOW(brk), ALLOW(munmap), ALLOW(mremap), ALLOW(madvise),
    { SYS_mmap, FILTER_ALLOW, { ARG_MASKED(2, PROT_EXEC, 0) } },
    { SYS_mprotect, FILTER_ALLOW, { ARG_MASKED(2, PROT_EXEC, 0) } },

    ALLOW(clock_gettime), ALLOW(getrandom), ALLOW(futex), ALLOW(getpid), ALLOW(gettid),
    ALLOW(rt_sigprocmask), ALLOW(rt_sigreturn), ALLOW(sigaltstack), ALLOW(exit_group),
};
/* clang-format on */

/* Root keeps its right to read someone else's layout. Landlock holds that to the layout. */
static bool confine(const struct confined *job, struct error *err)
{
    struct landlock rules;
    int abi = landlock_abi();
    if (!privilege_keep_only(1U << CAP_DAC_READ_SEARCH) && !privilege_keep_only(0))
        return fail_errno(err, "image_failed", "the unpacker cannot drop its capabilities");
    if (abi < LANDLOCK_ABI_NEEDED || !landlock_begin(&rules, abi, true) ||
        (job->readable && !landlock_allow(&rules, job->readable, LANDLOCK_READ)) ||
        (job->writable && !landlock_allow(&rules, job->writable, BUILDING)) ||
        !landlock_enforce(&rules)) {
        remedy_for_landlock(err, errno);
        return false;
    }
    scoped_buf struct buf program = { 0 };
    filter_add(&program, allowed, ARRAY_LEN(allowed));
    return seal_calls(&program, 0, err);
}

static _Noreturn void be_child(const struct confined *job, struct tally *tally, int answer)
{
    struct error err;
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    for (int fd = STDIN_FILENO; fd <= IMAGE_ANSWER_FD; fd++)
        dup2(answer, fd); /* the caller's terminal is not the child's to use */
    json_t *result = confine(job, &err) ? job->work(job->context, tally, &err) : NULL;
    _exit(image_answer(result, &err));
}

static void show_progress(const char *activity, const volatile struct tally *tally, int answer)
{
    progress_begin(activity, PROGRESS_BYTES, 0);
    for (bool over = progress_timeout() < 0; !over;) {
        over = poll(&(struct pollfd){ answer, POLLIN }, 1, progress_timeout()) != 0;
        progress_set(tally->read, tally->to_read);
        if (tally->to_read > 0)
            progress_draw();
    }
    progress_end();
}

json_t *confined_run(const struct confined *job, struct error *err)
{
    int ends[2];
    struct tally *tally =
        mmap(NULL, sizeof *tally, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    pid_t child = tally != MAP_FAILED && pipe2(ends, O_CLOEXEC) == 0 ? fork() : -1;
    if (child < 0) {
        error_set_errno(err, "image_failed", "cannot start a process to unpack the image");
        return NULL;
    }
    if (child == 0)
        be_child(job, tally, ends[1]);
    close(ends[1]);
    scoped_fd int answer = ends[0];
    show_progress(job->activity, tally, answer);
    json_t *result = image_await_answer(answer, err);
    kill(child, SIGKILL);
    waitpid(child, NULL, 0);
    munmap(tally, sizeof *tally);
    return result;
}
