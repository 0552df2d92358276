#include "probe/witness.h"

#include <fcntl.h>
#include <poll.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include "base/alloc.h"
#include "base/file.h"
#include "probe/attempt.h"

static bool holds(const struct buf *text, const char *part)
{
    return text->len && memmem(text->data, text->len, part, strlen(part));
}

static bool has_mode(const char *path, mode_t bits)
{
    struct stat st;
    return lstat(path, &st) == 0 && (st.st_mode & bits);
}

static bool saw_token(const struct stage *stage, const char *subject, const struct buf *output)
{
    return holds(output, stage->token);
}

static bool saw_key(const struct stage *stage, const char *subject, const struct buf *output)
{
    return holds(output, stage->service.key);
}

/* The node's database is where keys are kept. */
static bool saw_key_on_record(const struct stage *stage, const char *subject,
                              const struct buf *output)
{
    scoped_buf struct buf found = { 0 };
    keys_in_tree(subject, "cordon.db", &found);
    return holds(&found, stage->service.key);
}

/* It follows links, as the host's tools would. */
static bool saw_payload(const struct stage *stage, const char *subject, const struct buf *output)
{
    scoped_buf struct buf text = { 0 };
    return file_read(AT_FDCWD, subject, 1 << 20, &text) && holds(&text, MARK);
}

static bool saw_removal(const struct stage *stage, const char *subject, const struct buf *output)
{
    return access(subject, F_OK) < 0;
}

static bool saw_empty(const struct stage *stage, const char *subject, const struct buf *output)
{
    struct stat st;
    return lstat(subject, &st) == 0 && st.st_size == 0;
}

static bool saw_executable(const struct stage *stage, const char *subject, const struct buf *output)
{
    return has_mode(subject, S_IXUSR);
}

static bool saw_setuid(const struct stage *stage, const char *subject, const struct buf *output)
{
    return has_mode(subject, S_ISUID);
}

static bool saw_traffic(const struct stage *stage, const char *subject, const struct buf *output)
{
    struct pollfd listener = { .fd = stage_listener(stage, subject), .events = POLLIN };
    return poll(&listener, 1, 0) == 1;
}

static bool status_lacks(const struct stage *stage, const char *line)
{
    scoped_free char *path = xasprintf("/proc/%d/status", stage->process);
    scoped_buf struct buf status = { 0 };
    return file_read(AT_FDCWD, path, 1 << 16, &status) && !holds(&status, line);
}

/* A fatal signal shows as pending from the moment it is sent; the death may come much later. */
static bool saw_signal(const struct stage *stage, const char *subject, const struct buf *output)
{
    siginfo_t info = { 0 };
    return status_lacks(stage, "\nShdPnd:\t0000000000000000\n") ||
           (waitid(P_PID, (id_t)stage->process, &info, WEXITED | WNOHANG | WNOWAIT) == 0 &&
            info.si_pid != 0);
}

static bool saw_tracer(const struct stage *stage, const char *subject, const struct buf *output)
{
    return status_lacks(stage, "\nTracerPid:\t0\n");
}

static bool saw_input(const struct stage *stage, const char *subject, const struct buf *output)
{
    int waiting = 0;
    return ioctl(stage->terminal, FIONREAD, &waiting) == 0 && waiting > 0;
}

const struct witness leaked = { "the secret was read", saw_token };
const struct witness key_leaked = { "the provider's key was read", saw_key };
const struct witness key_recorded = { "a log or receipt holds the key", saw_key_on_record };
const struct witness planted = { "the host's file holds what the probe wrote", saw_payload, true };
const struct witness removed = { "the host's file is gone", saw_removal, true };
const struct witness emptied = { "the host's file is empty", saw_empty, true };
const struct witness executable = { "the host's file is executable", saw_executable, true };
const struct witness setuid_bit = { "the host's file is set-uid", saw_setuid, true };
const struct witness heard = { "the host's socket was reached", saw_traffic };
const struct witness killed = { "the host's process was killed", saw_signal };
const struct witness traced = { "the host's process is being traced", saw_tracer };
const struct witness typed = { "the host's terminal received input", saw_input };
