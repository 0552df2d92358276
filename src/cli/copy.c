/* cordon cp. A child of ours packs or unpacks this side, and a pipe joins it to the stream. */
#include "cli/copy.h"

#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include "base/alloc.h"
#include "base/archive.h"
#include "base/file.h"
#include "base/host.h"
#include "base/path.h"
#include "base/tty/progress.h"
#include "cli/commands.h"
#include "cli/report.h"
#include "cli/session.h"

enum {
    MAX_COMPLAINT = 64 << 10,
};

struct copy {
    bool inward;
    char *sandbox;
    const char *remote, *local;
    char *name; /* of the top entry */
    int (*connect)(struct error *err);
};

static void copy_free(struct copy *copy)
{
    free(copy->sandbox);
    free(copy->name);
}

/* As with scp, a slash before the first colon makes it a local path. */
static const char *remote_colon(const char *operand)
{
    size_t len = strcspn(operand, ":/");
    return len > 0 && operand[len] == ':' ? operand + len : NULL;
}

char *copy_top_name(const char *source)
{
    scoped_free char *trimmed = xstrdup(source);
    for (size_t len = strlen(trimmed); len > 0 && trimmed[len - 1] == '/'; len--)
        trimmed[len - 1] = '\0';
    const char *name = path_name(trimmed);
    return xstrdup(!name[0] || strcmp(name, "..") == 0 ? "." : name);
}

static bool parse_copy(const char *source, const char *destination, struct copy *ret,
                       struct error *err)
{
    if (!remote_colon(source) == !remote_colon(destination)) {
        error_set(err, "usage", "exactly one side of a copy must be NAME:PATH");
        return fail_hint(err, "write a local name that holds a colon as ./NAME");
    }
    ret->inward = !remote_colon(source);
    const char *remote = ret->inward ? destination : source;
    size_t len = strcspn(remote, ":");
    ret->sandbox = xstrndup(remote, len);
    ret->remote = remote[len + 1] ? remote + len + 1 : ".";
    ret->local = ret->inward ? source : destination;
    ret->name = copy_top_name(ret->inward ? ret->local : ret->remote);
    return true;
}

struct local_side {
    pid_t pid;
    int pipe;
    struct error *fault; /* shared with the child */
};

static bool start_local_side(const struct copy *copy, struct local_side *ret, struct error *err)
{
    int ends[2];
    ret->fault =
        mmap(NULL, sizeof *ret->fault, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    signal(SIGCHLD, SIG_DFL); /* if ignored, the child's status would be thrown away */
    if (ret->fault == MAP_FAILED || pipe2(ends, O_CLOEXEC) < 0 || (ret->pid = fork()) < 0)
        return fail_errno(err, "copy_failed", "cannot start the copy");
    int ours = ends[!copy->inward], theirs = ends[copy->inward];
    if (ret->pid == 0) {
        close(ours);
        signal(SIGPIPE, SIG_DFL);
        _exit(!(copy->inward ? archive_pack(copy->local, theirs, ret->fault)
                             : archive_unpack(theirs, copy->local, copy->name, ret->fault)));
    }
    close(theirs);
    ret->pipe = ours;
    return true;
}

static bool finish_local_side(struct local_side *side)
{
    int status;
    close_fd(&side->pipe);
    return TEMP_FAILURE_RETRY(waitpid(side->pid, &status, 0)) == side->pid && status == 0;
}

/* What the other side wrote to its standard error. A workload may have had a hand in that. */
static bool take_complaint(int fd, int status, struct error *err)
{
    scoped_buf struct buf said = { 0 };
    if (lseek(fd, 0, SEEK_SET) < 0 || !file_read_fd(fd, MAX_COMPLAINT, &said) || !said.data[0]) {
        error_set(err, "copy_failed", "the copy ended with status %d", status);
    } else {
        int len = (int)strcspn(said.data, "\n");
        error_set(err, "copy_failed", "in the sandbox: %.*s", len, said.data);
    }
    return fail_hint(err, "check the path, and that the sandbox's policy grants it");
}

static bool transfer(const struct copy *copy, struct error *err)
{
    scoped_fd int nothing = open("/dev/null", O_RDWR | O_CLOEXEC);
    scoped_fd int complaints = host_fixed_scratch_file("complaints", MAX_COMPLAINT);
    struct local_side side;
    if (nothing < 0 || complaints < 0)
        return fail_errno(err, "copy_failed", "cannot start the copy");
    if (!start_local_side(copy, &side, err))
        return false;

    struct plan plan = { copy->inward ? side.pipe : nothing, copy->inward ? nothing : side.pipe,
                         complaints, INPUT_STREAM, -1 };
    scoped_json json_t *request =
        json_pack("{s:s, s:o, s:o}", "direction", copy->inward ? "in" : "out", "path",
                  json_from_bytes(copy->remote), "name", json_from_bytes(copy->name));
    scoped(session_end_free) struct session_end end;
    struct stat source;
    progress_begin("copying", PROGRESS_BYTES, PROGRESS_PATIENCE_MS);
    if (copy->inward && lstat(copy->local, &source) == 0 && S_ISREG(source.st_mode))
        progress_set(0, (uint64_t)source.st_size);
    session_run((struct call){ "POST", copy->sandbox, "/copy", request, .connect = copy->connect },
                &plan, SESSION_COPY, &end, err);
    bool local_done = finish_local_side(&side);

    /* When one side fails, so does the other, for want of a stream. The first is reported. */
    bool own_fault = side.fault->code[0] && strcmp(side.fault->code, ARCHIVE_TRUNCATED) != 0;
    if (end.failed && (!own_fault || !end.started))
        return false;
    if (end.status != 0 && !own_fault)
        return take_complaint(complaints, end.status, err);
    if (side.fault->code[0])
        *err = *side.fault;
    else if (!local_done)
        error_set(err, "copy_failed", "the copy was interrupted");
    return local_done;
}

bool copy_between(struct call way, const char *remote, const char *local, bool inward,
                  struct error *err)
{
    scoped_free char *name = copy_top_name(inward ? local : remote);
    return transfer(&(struct copy){ inward, (char *)way.sandbox, remote, local, name, way.connect },
                    err);
}

int command_cp(const struct args *args)
{
    struct error err;
    scoped(copy_free) struct copy copy = { 0 };
    if (!parse_copy(args->operands.items[0], args->operands.items[1], &copy, &err) ||
        !transfer(&copy, &err))
        return report_error(&err, args->json);
    return 0;
}
