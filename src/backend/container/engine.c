#include "backend/container/engine.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/wait.h>

#include "base/alloc.h"
#include "base/child.h"
#include "base/file.h"
#include "base/host.h"
#include "base/path.h"
#include "base/text.h"

enum {
    MAX_TEXT = 1 << 20,
    LAST_WORDS = 700, /* bytes of its complaints that fit an error's message */
};

static const char *const names[] = { [ENGINE_PODMAN] = "podman", [ENGINE_DOCKER] = "docker" };

void engine_free(struct engine *engine)
{
    free(engine->program);
    free(engine->version);
    *engine = (struct engine){ 0 };
}

const char *engine_name(const struct engine *engine)
{
    return names[engine->kind];
}

bool engine_identify(const char *program, struct engine *ret)
{
    for (enum engine_kind kind = 0; kind < ARRAY_LEN(names); kind++) {
        if (strcmp(path_name(program), names[kind]) == 0) {
            *ret = (struct engine){ kind, xstrdup(program) };
            return true;
        }
    }
    return false;
}

int engine_start(const struct engine *engine, const char *const *args, const int stdio[static 3],
                 struct error *err)
{
    scoped_strv struct strv argv = { 0 };
    strv_add(&argv, engine->program);
    strv_add_words(&argv, args);

    pid_t pid = child_start(&(struct child){
        engine->program, argv.items, CHILD_FDS(stdio[0], stdio[1], stdio[2]), .directory = "/" });
    int process = pid < 0 ? -1 : host_watch_process(pid);
    if (process < 0)
        error_set_errno(err, "driver_failed", "cannot run %s", engine->program);
    return process;
}

/* Until the process ends, and not the pipe: what an engine starts may keep that. */
static bool await_success(int process, int complaints, struct buf *said)
{
    struct pollfd events[] = { { complaints, POLLIN }, { process, POLLIN } };
    while (poll(events, ARRAY_LEN(events), -1) > 0 && events[0].revents) {
        ssize_t got = read(complaints, buf_reserve(said, LAST_WORDS), LAST_WORDS);
        if (got <= 0)
            break;
        buf_commit(said, (size_t)got);
        if (said->len > LAST_WORDS)
            buf_consume(said, said->len - LAST_WORDS);
    }
    siginfo_t end;
    return waitid(P_PIDFD, (id_t)process, &end, WEXITED) == 0 && end.si_code == CLD_EXITED &&
           end.si_status == 0;
}

static bool quote(const struct engine *engine, const char *purpose, const struct buf *said,
                  struct error *err)
{
    struct cursor rest = cursor_trimmed(buf_view(said)), line;
    scoped_buf struct buf words = { 0 };
    while (cursor_line(&rest, &line)) {
        buf_add_text(&words, words.len ? "; " : ": ");
        text_escape(&words, line.data, line.len);
    }
    error_set(err, "driver_failed", "%s cannot %s%s", engine_name(engine), purpose,
              words.data ?: "");
    return fail_hint(err, "check that `%s info` works, and that it can run a container",
                     engine->program);
}

bool engine_run(const struct engine *engine, const struct engine_call *call, struct error *err)
{
    int ends[2] = { -1, -1 };
    scoped_fd int text = host_scratch_file("engine");
    if (text < 0 || pipe2(ends, O_CLOEXEC) < 0)
        return fail_errno(err, "driver_failed", "cannot run %s", engine->program);
    scoped_fd int complaints = ends[0];
    int stdio[] = { call->input ? *call->input : CHILD_NULL, *(call->output ?: &text), ends[1] };
    scoped_fd int process = engine_start(engine, call->args, stdio, err);
    close_fd(&ends[1]);
    if (process < 0)
        return false;

    scoped_buf struct buf said = { 0 };
    if (!await_success(process, complaints, &said))
        return quote(engine, call->purpose, &said, err);
    if (call->ret_text &&
        (lseek(text, 0, SEEK_SET) < 0 || !file_read_fd(text, MAX_TEXT, call->ret_text)))
        return fail_errno(err, "driver_failed", "cannot read what %s printed", engine->program);
    if (call->ret_complaints)
        *call->ret_complaints = move_fd(&complaints);
    return true;
}
