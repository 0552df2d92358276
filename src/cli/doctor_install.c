/* What Cordon needs of its own installation, and the launch that shows it all to work. */
#include <fcntl.h>
#include <stdio.h>
#include <sys/wait.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/dirs.h"
#include "base/file.h"
#include "base/host.h"
#include "base/json.h"
#include "base/path.h"
#include "base/wire.h"
#include "cli/call.h"
#include "cli/connect.h"
#include "cli/doctor.h"
#include "cli/report.h"

enum {
    MAX_LAUNCH_OUTPUT = 64 << 10,
};

bool check_programs(struct error *err)
{
    static const char *const names[] = { "cordond",      "cordon-supervisor", "cordon-init",
                                         "cordon-probe", "cordon-gate",       "cordon-image" };
    for (size_t i = 0; i < ARRAY_LEN(names); i++) {
        scoped_free char *path = file_sibling_program(names[i]);
        if (!path || access(path, X_OK) < 0) {
            error_set_errno(err, "helper_missing", "cannot run %s", path ?: names[i]);
            return fail_hint(err, "keep %s in the same directory as cordon", names[i]);
        }
    }
    return true;
}

static bool can_write_in(const char *directory)
{
    scoped_free char *path = path_join(directory, "doctor-XXXXXX");
    scoped_fd int fd = file_make_dirs(directory, 0700) ? mkostemp(path, O_CLOEXEC) : -1;
    return fd >= 0 && unlink(path) == 0;
}

static bool unusable(struct error *err, const char *directory)
{
    error_set_errno(err, "directory_unusable", "cannot use %s", directory);
    return fail_hint(err, "make it a directory of your own, or set CORDON_HOME to one");
}

bool check_directories(struct error *err)
{
    scoped(dirs_free) struct dirs dirs = { 0 };
    if (!dirs_find(&dirs, err))
        return false;
    scoped_fd int config = open(dirs.config, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (config < 0 && errno != ENOENT)
        return unusable(err, dirs.config);
    if (!can_write_in(dirs.state))
        return unusable(err, dirs.state);
    return can_write_in(dirs.run) || unusable(err, dirs.run);
}

static _Noreturn void become_launch(const char *directory, char *name, const char *option,
                                    int output)
{
    char *plain[] = { "cordon", "run", "--json", "--name", name, "--", "true", NULL };
    char *with[] = {
        "cordon", "run", "--json", "--name", name, (char *)option, "--", "true", NULL
    };
    /* CORDON_HOME may be relative to the directory that we are leaving. */
    const char *own = getenv("CORDON_HOME");
    char *absolute = own && own[0] ? realpath(own, NULL) : NULL;
    int nothing = open("/dev/null", O_RDWR | O_CLOEXEC);
    if ((!absolute || setenv("CORDON_HOME", absolute, 1) == 0) && chdir(directory) == 0 &&
        dup2(output, STDOUT_FILENO) >= 0 && dup2(nothing, STDIN_FILENO) >= 0)
        execv(HOST_OWN_PROGRAM, option ? with : plain);
    perror("cordon doctor");
    _exit(EXIT_CORDON);
}

static bool launch_in(const char *directory, char *name, const char *option, struct error *err)
{
    int ends[2], status;
    if (pipe2(ends, O_CLOEXEC) < 0)
        return fail_errno(err, "launch_failed", "cannot make a pipe");
    pid_t child = fork();
    if (child == 0)
        become_launch(directory, name, option, ends[1]);
    close(ends[1]);
    scoped_fd int output = ends[0];
    scoped_buf struct buf said = { 0 };
    if (child < 0 || !file_read_fd(output, MAX_LAUNCH_OUTPUT, &said) ||
        waitpid(child, &status, 0) < 0)
        return fail_errno(err, "launch_failed", "cannot run `cordon run -- true`");
    if (status == 0)
        return true;

    scoped_json json_t *answer = said.len ? json_parse(buf_view(&said), err) : NULL;
    if (json_object_get(answer, "error")) {
        json_to_error(json_object_get(answer, "error"), err);
    } else {
        error_set(err, "launch_failed", "`cordon run -- true` ended with status %d",
                  WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status));
        node_hint_log(err);
    }
    return false;
}

/* In an empty directory: people run doctor in their home, where a launch is rightly refused. */
static bool launch_with(const char *option, struct error *err)
{
    const char *temporary = getenv("TMPDIR");
    scoped_free char *directory =
        path_join(temporary && temporary[0] ? temporary : "/var/tmp", "cordon-doctor-XXXXXX");
    if (!mkdtemp(directory)) {
        error_set_errno(err, "directory_unusable", "cannot make %s", directory);
        return fail_hint(err, "set TMPDIR to a directory that you can write to");
    }
    struct error unheard;
    scoped_free char *name =
        xasprintf("doctor-%d-%lld", getpid(), (long long)clock_ms(CLOCK_REALTIME));
    bool launched = launch_in(directory, name, option, err);
    json_decref(call_json(&(struct call){ "DELETE", name, "", .never_start = true }, &unheard));
    rmdir(directory);
    return launched;
}

bool check_launch(struct error *err)
{
    return launch_with(NULL, err);
}

bool check_cpu(struct error *err)
{
    return launch_with("--cpu=1", err);
}

bool check_memory(struct error *err)
{
    return launch_with("--memory=64Mi", err);
}

bool check_pids(struct error *err)
{
    return launch_with("--pids=16", err);
}
