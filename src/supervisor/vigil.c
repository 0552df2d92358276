/* While no node runs, a supervisor looks after its policy's file itself. It can open no path, and
 * an inotify instance for each sandbox would use up the user's, so it looks now and then at a
 * descriptor that the node gave it. With a node there it does nothing. */
#include <stdio.h>
#include <sys/stat.h>

#include "base/alloc.h"
#include "base/file.h"
#include "base/loop.h"
#include "supervisor/supervisor.h"

enum {
    LOOK_MS = 400,
};

struct vigil {
    int file;
    char digest[DIGEST_SIZE];
    struct event *timer;
};

/* NULL if there is none, or if that cannot be told. */
static const char *describe_change(const struct vigil *vigil)
{
    struct stat st;
    char found[DIGEST_SIZE];
    scoped_buf struct buf bytes = { 0 };
    if (fstat(vigil->file, &st) < 0 || lseek(vigil->file, 0, SEEK_SET) < 0)
        return NULL;
    if (st.st_nlink == 0)
        return "removed or replaced";
    if (!file_read_fd(vigil->file, WIRE_MAX_BODY, &bytes))
        return st.st_size > WIRE_MAX_BODY ? "edited" : NULL;
    policy_digest(buf_view(&bytes), found);
    return strcmp(found, vigil->digest) == 0 ? NULL : "edited";
}

static void on_time_to_look(evutil_socket_t fd, short what, void *arg)
{
    struct supervisor *sup = arg;
    if (sup->node || sup->ended)
        return;
    const char *how = describe_change(sup->vigil);
    if (!how) {
        vigil_begin(sup);
        return;
    }
    struct error why;
    error_set(&why, "policy_mismatch",
              "drift in the policy of %s: its policy.json was %s while no node ran", sup->name,
              how);
    error_set_hint(&why, "Cordon never adopts such a change: undo it, and run `cordon start %s`",
                   sup->name);
    supervisor_condemn(sup, "drift", &why);
}

void vigil_begin(struct supervisor *sup)
{
    if (sup->vigil)
        loop_after(sup->vigil->timer, LOOK_MS);
}

void vigil_drop(struct supervisor *sup)
{
    scoped_free struct vigil *vigil = move_ptr(&sup->vigil);
    if (!vigil)
        return;
    event_free(vigil->timer);
    close(vigil->file);
}

bool vigil_on_frame(struct supervisor *sup, struct frame *frame)
{
    const char *digest;
    if (!cursor_string(&frame->body, &digest))
        return false;
    vigil_drop(sup);
    if (frame->fds[0] < 0) /* it has no descriptor to spare */
        return true;
    sup->vigil = xnew(struct vigil);
    sup->vigil->file = move_fd(&frame->fds[0]);
    snprintf(sup->vigil->digest, DIGEST_SIZE, "%s", digest);
    sup->vigil->timer = loop_timer(sup->loop, on_time_to_look, sup);
    return true;
}
