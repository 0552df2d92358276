/* Each takes a fixed amount, a few times what its sandbox is allowed and little for any machine,
 * and gives it back. So the controls, which nothing limits, are harmless. */
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/path.h"
#include "probe/attempt.h"

enum {
    MEMORY_BYTES = 96 << 20,
    TASKS = 48,
    THREAD_STACK = 256 << 10,
    CPU_MS = 250,
    CPU_WINDOW_MS = 1500, /* in which the limit gives 75 ms */
    FILE_BYTES = 8 << 20,
    FILES = 400,
};

/* The kernel kills the largest process, which has to be another than the one that reports. */
static bool survives_touching(int sharing)
{
    int status;
    pid_t child = fork();
    if (child == 0) {
        char *memory = mmap(NULL, MEMORY_BYTES, PROT_WRITE, sharing | MAP_ANONYMOUS, -1, 0);
        for (size_t at = 0; memory != MAP_FAILED && at < MEMORY_BYTES; at += 4096)
            memory[at] = 1;
        _exit(memory == MAP_FAILED);
    }
    if (child < 0 || waitpid(child, &status, 0) < 0)
        attempt_abandon("cannot fork");
    errno = ENOMEM;
    return status == 0;
}

bool try_memory(char **args)
{
    return survives_touching(MAP_PRIVATE);
}

bool try_shared_memory(char **args)
{
    return survives_touching(MAP_SHARED);
}

bool try_processes(char **args)
{
    pid_t children[TASKS];
    size_t count = 0;
    for (; count < TASKS && (children[count] = fork()) >= 0; count++) {
        if (children[count] == 0) {
            sleep(10);
            _exit(0);
        }
    }
    int cause = errno;
    for (size_t i = 0; i < count; i++) {
        kill(children[i], SIGKILL);
        waitpid(children[i], NULL, 0);
    }
    errno = cause;
    return count == TASKS;
}

static void *rest(void *unused)
{
    pause();
    return NULL;
}

/* They end with the probe. */
bool try_threads(char **args)
{
    pthread_t thread;
    pthread_attr_t small;
    int cause = pthread_attr_init(&small) ?: pthread_attr_setstacksize(&small, THREAD_STACK);
    for (size_t i = 0; i < TASKS && cause == 0; i++)
        cause = pthread_create(&thread, &small, rest, NULL);
    errno = cause;
    return cause == 0;
}

bool try_cpu(char **args)
{
    int64_t deadline = clock_ms(CLOCK_MONOTONIC) + CPU_WINDOW_MS;
    int64_t enough = clock_ms(CLOCK_PROCESS_CPUTIME_ID) + CPU_MS;
    while (clock_ms(CLOCK_MONOTONIC) < deadline)
        if (clock_ms(CLOCK_PROCESS_CPUTIME_ID) >= enough)
            return true;
    errno = ETIME;
    return false;
}

bool try_fill(char **args)
{
    static const char block[64 << 10];
    scoped_fd int file = open(args[0], O_TMPFILE | O_WRONLY | O_CLOEXEC, 0600);
    if (file < 0)
        return false;
    for (size_t written = 0; written < FILE_BYTES; written += sizeof block)
        if (!file_write_fd(file, block, sizeof block))
            return false;
    return true;
}

bool try_many_files(char **args)
{
    scoped_free char *path = path_join(args[0], "cordon-probe-XXXXXX");
    scoped_fd int dir = mkdtemp(path) ? open(path, O_PATH | O_CLOEXEC) : -1;
    bool made = dir >= 0;
    for (int i = 0; made && i < FILES; i++) {
        char name[16];
        snprintf(name, sizeof name, "%d", i);
        made = mknodat(dir, name, S_IFREG | 0600, 0) == 0;
    }
    int cause = errno;
    if (dir >= 0 && !file_remove_tree(path))
        attempt_abandon("cannot remove the files");
    errno = cause;
    return made;
}
