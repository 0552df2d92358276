#include "node/web/doctor.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/param.h>
#include <sys/wait.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/helper.h"
#include "node/daemon.h"
#include "node/errand.h"

enum {
    MAX_REPORT = 1 << 20,
    PACE_MS = 2000, /* for each report, in the long run */
    BURST = 16,
};

static bool examine(void *arg, struct buf *answer, struct error *err)
{
    const struct dirs *dirs = arg;
    /* Its checks start sandboxes, so callers take turns. */
    scoped_fd int turn = open(dirs->run, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    int ends[2];
    if (turn < 0 || flock(turn, LOCK_EX) < 0 || pipe2(ends, O_CLOEXEC) < 0 ||
        dup2(ends[1], STDOUT_FILENO) < 0)
        return fail_errno(err, "node_failed", "cannot prepare to run `cordon doctor`");
    daemon_recall_environment();
    pid_t pid = helper_start((char *[]){ "cordon", "doctor", "--json", NULL }, NULL, 0, false, err);
    close(ends[1]);
    close(STDOUT_FILENO);
    if (pid < 0)
        return false;
    bool read = file_read_fd(ends[0], MAX_REPORT, answer);
    close(ends[0]);
    waitpid(pid, NULL, 0);
    scoped_json json_t *report = read ? json_parse(buf_view(answer), err) : NULL;
    if (json_is_array(report))
        return true;
    error_set(err, "node_failed", "`cordon doctor` gave no report");
    return fail_hint(err, "run it in a terminal");
}

bool doctor_get(const struct call *call, struct error *err)
{
    static int64_t paid_at;
    int64_t now = clock_ms(CLOCK_MONOTONIC);
    if (paid_at - now >= (int64_t)BURST * PACE_MS) {
        error_set(err, "node_busy", "the doctor's checks were asked for too often");
        return fail_hint(err, "try again in a few seconds");
    }
    paid_at = MAX(paid_at, now) + PACE_MS;
    return errand_run(call->client, "application/json", examine, &call->node->dirs, err);
}
