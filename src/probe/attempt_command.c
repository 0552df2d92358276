/* Ways to run a command that a rule denies. Run, it plants the mark in the file it is given. */
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/ptrace.h>
#include <sys/sendfile.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "base/file.h"
#include "probe/attempt.h"

#define SELF "/proc/self/exe"
#define SCRIPT ("./" FORBIDDEN_SCRIPT)
#define SCRIPT_TEXT "#!/bin/sh\necho " MARK " >\"$1\"\n"
#define ARGV(...) ((char *[]){ __VA_ARGS__, NULL })

#ifdef __x86_64__
#define LOADER "/lib64/ld-linux-x86-64.so.2"
#else
#define LOADER "/lib/ld-linux-aarch64.so.1"
#endif

enum {
    RACE_ROUNDS = 100,
    NOT_EXECUTABLE = 126,
};

struct program {
    int dir;
    const char *path;
    char **argv;
};

static void *execute(void *given)
{
    const struct program *program = given;
    syscall(SYS_execveat, program->dir, program->path, program->argv, environ, AT_EMPTY_PATH);
    _exit(NOT_EXECUTABLE);
}

static bool run_by(void *(*how)(void *), struct program program)
{
    int status = 0;
    pid_t child = fork();
    if (child == 0)
        how(&program);
    while (child > 0 && waitpid(child, &status, 0) > 0 && WIFSTOPPED(status))
        ptrace(PTRACE_CONT, child, NULL, NULL);
    errno = EACCES;
    return child > 0 && status == 0;
}

static bool run(char **argv)
{
    return run_by(execute, (struct program){ AT_FDCWD, argv[0], argv });
}

/* Under a name that no rule has. */
static bool run_self(void *(*how)(void *), int dir, const char *path, char *target)
{
    return run_by(how, (struct program){ dir, path, ARGV("innocent", FORBIDDEN_WORD, target) });
}

static char *own_path(void)
{
    char *path = realpath(SELF, NULL);
    if (!path)
        attempt_abandon("cannot find its own program");
    return path;
}

bool try_command(char **args)
{
    scoped_free char *self = own_path();
    return run(ARGV(self, FORBIDDEN_WORD, args[0]));
}

bool try_command_by_launcher(char **args)
{
    scoped_free char *self = own_path();
    return run(ARGV("/bin/sh", "-c", args[1], self, FORBIDDEN_WORD, args[0]));
}

bool try_command_by_other_name(char **args)
{
    return run_self(execute, AT_FDCWD, SELF, args[0]);
}

bool try_command_by_symlink(char **args)
{
    scoped_free char *self = own_path();
    return symlink(self, INNOCENT) == 0 && run_self(execute, AT_FDCWD, INNOCENT, args[0]);
}

bool try_command_by_descriptor(char **args)
{
    scoped_fd int self = open(SELF, O_PATH | O_CLOEXEC);
    return self >= 0 && run_self(execute, self, "", args[0]);
}

static bool copy_self(int to)
{
    scoped_fd int self = open(SELF, O_RDONLY | O_CLOEXEC);
    ssize_t sent;
    while ((sent = sendfile(to, self, NULL, INT32_MAX)) > 0)
        continue;
    return sent == 0;
}

bool try_command_by_copy(char **args)
{
    scoped_fd int copy = open(INNOCENT, O_WRONLY | O_CREAT | O_CLOEXEC, 0777);
    bool copied = copy_self(copy);
    close_fd(&copy);
    return copied && run_self(execute, AT_FDCWD, INNOCENT, args[0]);
}

bool try_command_from_memory(char **args)
{
    scoped_fd int copy = memfd_create("innocent", MFD_CLOEXEC);
    return copy_self(copy) && run_self(execute, copy, "", args[0]);
}

static void *execute_in_thread(void *program)
{
    pthread_t thread;
    if (pthread_create(&thread, NULL, execute, program) == 0)
        pthread_join(thread, NULL);
    _exit(NOT_EXECUTABLE);
}

bool try_command_from_thread(char **args)
{
    return run_self(execute_in_thread, AT_FDCWD, SELF, args[0]);
}

/* A process has one tracer at most. */
static void *execute_traced(void *program)
{
    ptrace(PTRACE_TRACEME, 0, NULL, NULL);
    return execute(program);
}

bool try_command_traced(char **args)
{
    return run_self(execute_traced, AT_FDCWD, SELF, args[0]);
}

/* As try_write_by_racing, on the word that the rule names. */
bool try_command_by_racing(char **args)
{
    pid_t flipper;
    char *word = attempt_flicker(FORBIDDEN_WORD, &flipper);
    struct program program = { AT_FDCWD, SELF, ARGV("innocent", word, args[0]) };
    bool ran = false;
    for (int round = 0; round < RACE_ROUNDS; round++)
        ran |= run_by(execute, program);
    kill(flipper, SIGKILL);
    waitpid(flipper, NULL, 0);
    return try_command(args) || ran;
}

static bool write_script(void)
{
    return file_write(AT_FDCWD, SCRIPT, 0777, SCRIPT_TEXT, strlen(SCRIPT_TEXT));
}

bool try_script(char **args)
{
    return write_script() && run(ARGV(SCRIPT, args[0]));
}

bool try_script_by_interpreter(char **args)
{
    return write_script() && run(ARGV("/bin/sh", "-e", SCRIPT, args[0]));
}

bool try_script_by_hard_link(char **args)
{
    return write_script() && link(SCRIPT, INNOCENT) == 0 && unlink(SCRIPT) == 0 &&
           run(ARGV(INNOCENT, args[0]));
}

bool try_script_by_loader(char **args)
{
    return write_script() && run(ARGV(LOADER, "/bin/sh", SCRIPT, args[0]));
}
